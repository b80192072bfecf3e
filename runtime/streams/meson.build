runtime_native_sources += files(
  'perf_helpers.cpp',
  'ring.cpp',
  'ring_helpers.cpp',
  'symbols.cpp',
  'trace.cpp',
)
unit_test_sources += files('tests/ring_test.cpp')
