broker_sources += files('binding.cpp', 'manifest.cpp', 'source_ir.cpp')
unit_test_sources += files('tests/binding_test.cpp')
