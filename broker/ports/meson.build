broker_sources += files(
  'kernel_program.cpp',
  'port.cpp',
  'ports.cpp',
  'sockets.cpp',
  'stack_hook.cpp',
  'steered_port.cpp',
  'steering_hook.cpp',
  'tap_port.cpp',
)
