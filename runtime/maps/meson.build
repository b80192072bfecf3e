runtime_sources += files('map_helpers.cpp')
runtime_native_sources += files(
  'array.cpp',
  'elements.cpp',
  'hash.cpp',
  'hash_slots.cpp',
  'lock.cpp',
  'lpm.cpp',
  'lpm_editor.cpp',
  'lru.cpp',
  'memory.cpp',
  'queue.cpp',
  'symbols.cpp',
  'values.cpp',
)
