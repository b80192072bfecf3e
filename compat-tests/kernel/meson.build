compat_sources = files('hooks_test.cpp', 'rights_test.cpp', 'sharing_test.cpp')
