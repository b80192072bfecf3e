cli_dependencies = [broker, shim]
cli = declare_dependency(
  link_with: static_library('cli', files(), dependencies: cli_dependencies),
  dependencies: cli_dependencies,
)
cli_main = files('main.cpp')
