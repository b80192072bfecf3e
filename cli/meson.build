cli_sources = files(
  'background.cpp',
  'control_client.cpp',
  'cpu_list.cpp',
  'errors.cpp',
  'run.cpp',
  'serve.cpp',
  'status.cpp',
  'stop.cpp',
)
cli_dependencies = [broker, shim]
cli = declare_dependency(
  link_with: static_library('cli', cli_sources, dependencies: cli_dependencies),
  dependencies: cli_dependencies,
)
cli_main = files('main.cpp')
