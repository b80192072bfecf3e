# The messages between the processes, which may not link one another.
build_id = vcs_tag(
  command: meson.project_source_root() / 'scripts/build-id',
  input: 'build_id.cpp.in',
  output: 'build_id.cpp',
)
protocol = declare_dependency(
  link_with: static_library('protocol', build_id, 'supervised.cpp', dependencies: [base, runtime]),
  dependencies: [base, runtime],
)
