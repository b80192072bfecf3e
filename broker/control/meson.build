broker_sources += files(
  'capture.cpp',
  'container_calls.cpp',
  'control_server.cpp',
  'directory.cpp',
  'metrics.cpp',
  'metrics_server.cpp',
  'oci_server.cpp',
  'oci_state.cpp',
  'sockets.cpp',
  'status.cpp',
)
broker_dependencies += libseccomp
unit_test_sources += files('tests/oci_state_test.cpp')
