broker_sources += files(
  'mmap.cpp',
  'mount_options.cpp',
  'mounts.cpp',
  'paths.cpp',
  'pins.cpp',
  'procfs.cpp',
  'statfs.cpp',
  'syscalls.cpp',
)
