broker_sources += files('certificates.cpp', 'keys.cpp', 'store.cpp', 'stored_code.cpp', 'subject.cpp')
unit_test_sources += files('tests/store_test.cpp')
