runtime_sources += files('shortcut_lookup.cpp')
runtime_native_sources += files(
  'check_mtu.cpp',
  'fib_lookup.cpp',
  'routing.cpp',
  'shortcut_writer.cpp',
  'symbols.cpp',
)
unit_test_sources += files('tests/shortcut_test.cpp')
