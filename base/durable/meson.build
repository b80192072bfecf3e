# Apart from base, so that only its users link SQLite.
durable_dependencies = [base, dependency('sqlite3'), dependency('zlib')]
durable = declare_dependency(
  link_with: static_library('durable', 'durable_table.cpp', dependencies: durable_dependencies),
  dependencies: durable_dependencies,
)

unit_test_sources += files('tests/durable_table_test.cpp')
unit_test_dependencies += durable
