broker_sources += files(
  'commands.cpp',
  'foreign_hooks.cpp',
  'id_commands.cpp',
  'link_commands.cpp',
  'request.cpp',
)
