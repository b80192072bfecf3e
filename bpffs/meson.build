bpffs_dependencies = base
bpffs = declare_dependency(
  link_with: static_library('bpffs', files(), dependencies: bpffs_dependencies),
  dependencies: bpffs_dependencies,
)
