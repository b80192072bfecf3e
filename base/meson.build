base_sources = files(
  'channel.cpp',
  'files.cpp',
  'kernel_version.cpp',
  'log.cpp',
  'procfs.cpp',
  'replace_file.cpp',
  'result.cpp',
  'shared_memory.cpp',
  'truncation.cpp',
)
subdir('process')

base = declare_dependency(
  link_with: static_library(
    'base',
    base_sources,
    include_directories: source_root,
    dependencies: [spdlog, fmt],
  ),
  include_directories: source_root,
  dependencies: [fmt, threads],
)

subdir('durable')

unit_test_sources += files('tests/channel_test.cpp')
unit_test_dependencies += base
