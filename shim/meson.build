filter_sources = files('execute.cpp', 'filter.cpp', 'rules.cpp')

shim_dependencies = [base, libseccomp]
shim = declare_dependency(
  link_with: static_library(
    'shim',
    filter_sources + files('group_witness.cpp', 'mounts.cpp', 'relay.cpp'),
    dependencies: shim_dependencies,
  ),
  dependencies: shim_dependencies,
)

# It runs inside containers, which need not have any library. Debian has no static fmt.
launcher_sources = filter_sources + files(
  '../base/channel.cpp',
  '../base/files.cpp',
  '../base/process/privileges.cpp',
  '../base/result.cpp',
  '../base/shared_memory.cpp',
  '../base/truncation.cpp',
  'launcher_main.cpp',
)
launcher_options = {
  'include_directories': source_root,
  'dependencies': dependency('libseccomp', static: true),
  'cpp_args': '-DFMT_HEADER_ONLY',
  'link_args': '-static',
  'override_options': ['b_sanitize=none'],
}
