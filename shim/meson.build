shim_dependencies = [base, dependency('libseccomp')]
shim = declare_dependency(
  link_with: static_library(
    'shim',
    files('filter.cpp', 'mounts.cpp', 'relay.cpp', 'rules.cpp'),
    dependencies: shim_dependencies,
  ),
  dependencies: shim_dependencies,
)
