shim_dependencies = base
shim = declare_dependency(
  link_with: static_library('shim', files(), dependencies: shim_dependencies),
  dependencies: shim_dependencies,
)
