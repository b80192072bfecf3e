broker_sources += files(
  'batch_commands.cpp',
  'btf_fields.cpp',
  'element_commands.cpp',
  'elements.cpp',
  'map.cpp',
  'map_commands.cpp',
  'print.cpp',
  'references.cpp',
  'storage.cpp',
  'targets.cpp',
  'types.cpp',
)
