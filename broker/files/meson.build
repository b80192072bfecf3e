broker_sources += files(
  'attach_mount.cpp',
  'mmap.cpp',
  'mount_options.cpp',
  'mounts.cpp',
  'paths.cpp',
  'pins.cpp',
  'procfs.cpp',
  'statfs.cpp',
  'syscalls.cpp',
)
unit_test_sources += files('tests/parsing_test.cpp')
