runtime_sources += files('map_helpers.cpp', 'prefetch.cpp')
map_sources = files(
  'array.cpp',
  'elements.cpp',
  'hash.cpp',
  'hash_slots.cpp',
  'lock.cpp',
  'lpm.cpp',
  'lpm_direct.cpp',
  'lpm_editor.cpp',
  'lpm_flat.cpp',
  'lpm_order.cpp',
  'lru.cpp',
  'lru_ages.cpp',
  'lru_locks.cpp',
  'lru_room.cpp',
  'memory.cpp',
  'queue.cpp',
  'released.cpp',
  'symbols.cpp',
  'values.cpp',
)
runtime_native_sources += map_sources

map_thread_tests = files('tests/concurrency_test.cpp')
unit_test_sources += map_thread_tests
unit_test_sources += files('tests/damage_test.cpp', 'tests/hash_test.cpp', 'tests/lpm_test.cpp')
