compat_sources = files('basic_test.cpp')
compat_dependencies = [example_objects]
