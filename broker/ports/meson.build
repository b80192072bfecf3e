broker_sources += files(
  'port.cpp',
  'ports.cpp',
  'sockets.cpp',
  'stack_hook.cpp',
  'steered_port.cpp',
  'steering_hook.cpp',
  'tap_port.cpp',
)
