broker_sources += files(
  'call_trace.cpp',
  'capture.cpp',
  'metrics.cpp',
  'metrics_server.cpp',
  'status.cpp',
)
