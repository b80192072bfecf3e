broker_sources += files('container_calls.cpp', 'oci_server.cpp', 'oci_state.cpp')
broker_dependencies += libseccomp
unit_test_sources += files('tests/oci_state_test.cpp')
