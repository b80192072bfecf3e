jit_dependencies = protocol
jit = declare_dependency(
  link_with: static_library('jit', files(), dependencies: jit_dependencies),
  dependencies: jit_dependencies,
)
jit_main = files('main.cpp')
