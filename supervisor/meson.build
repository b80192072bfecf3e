supervisor_sources = files(
  'child.cpp',
  'directory.cpp',
  'holder.cpp',
  'installation.cpp',
  'overseer.cpp',
  'service_manager.cpp',
  'stand_in.cpp',
  'state_directory.cpp',
  'succession.cpp',
  'supervisor.cpp',
  'takeover.cpp',
  'tcp.cpp',
  'wind_up.cpp',
)
supervisor_dependencies = [protocol, bpffs, dependency('libsystemd')]
supervisor = declare_dependency(
  link_with: static_library(
    'supervisor',
    supervisor_sources,
    dependencies: supervisor_dependencies,
    cpp_pch: library_pch,
  ),
  dependencies: supervisor_dependencies,
)
