broker_sources += files(
  'batch_commands.cpp',
  'btf_fields.cpp',
  'element_commands.cpp',
  'elements.cpp',
  'free_memory.cpp',
  'map.cpp',
  'map_commands.cpp',
  'print.cpp',
  'references.cpp',
  'storage.cpp',
  'targets.cpp',
  'types.cpp',
)
unit_test_sources += files('tests/free_memory_test.cpp')
