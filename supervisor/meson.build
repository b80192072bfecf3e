supervisor_sources = files('child.cpp', 'directory.cpp', 'supervisor.cpp', 'tcp.cpp')
supervisor = declare_dependency(
  link_with: static_library('supervisor', supervisor_sources, dependencies: [protocol, bpffs]),
  dependencies: [protocol, bpffs],
)
