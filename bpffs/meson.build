fuse = declare_dependency(dependencies: dependency('fuse3'), compile_args: '-DFUSE_USE_VERSION=35')
bpffs_sources = files(
  'connection.cpp',
  'object_files.cpp',
  'pin_files.cpp',
  'questions.cpp',
  'references.cpp',
  'server.cpp',
  'service.cpp',
  'stranded_files.cpp',
  'tree.cpp',
)
bpffs = declare_dependency(
  link_with: static_library('bpffs', bpffs_sources, dependencies: [durable, fuse], cpp_pch: library_pch),
  dependencies: durable,
)

unit_test_sources += files('tests/tree_test.cpp')
unit_test_dependencies += bpffs
