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

# For executables that run where none of our libraries need be. Debian has no static fmt.
standalone_options = {
  'include_directories': source_root,
  'dependencies': [dependency('libseccomp', static: true), json],
  'cpp_args': ['-DFMT_HEADER_ONLY', '-fPIE'],
  'link_args': '-static-pie',
  'override_options': ['b_sanitize=none'],
}
standalone_shim = static_library(
  'standalone_shim',
  filter_sources + files(
    '../base/channel.cpp',
    '../base/files.cpp',
    '../base/process/privileges.cpp',
    '../base/result.cpp',
    '../base/shared_memory.cpp',
    '../base/truncation.cpp',
  ),
  kwargs: standalone_options,
)
launcher_sources = files('launcher_main.cpp')
