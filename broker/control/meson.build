broker_sources += files(
  'control_server.cpp',
  'directory.cpp',
  'metrics.cpp',
  'metrics_server.cpp',
  'sockets.cpp',
  'status.cpp',
)
