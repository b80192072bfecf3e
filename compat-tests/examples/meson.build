compat_sources = files('balancers_test.cpp', 'filters_test.cpp', 'observers_test.cpp', 'responders_test.cpp')
compat_dependencies = [example_objects]
