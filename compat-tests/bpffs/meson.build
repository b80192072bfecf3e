compat_sources = files('file_system_test.cpp', 'lifetime_test.cpp', 'pins_test.cpp')
compat_dependencies = [example_objects]
