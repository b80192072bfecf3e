broker_sources = files('broker.cpp', 'kernel_program.cpp')
broker_dependencies = [protocol, bpffs, libbpf, libmnl, libsodium, json]
subdir('supervisor')
subdir('control')
subdir('containers')
subdir('watch')
subdir('calls')
subdir('client')
subdir('objects')
subdir('maps')
subdir('programs')
subdir('bpf')
subdir('verify')
subdir('publish')
subdir('handles')
subdir('files')
subdir('streams')
subdir('netlink')
subdir('network')
subdir('routing')
subdir('attach')
subdir('ports')
subdir('test_run')
subdir('source_ir')
subdir('tenants')
subdir('store')

broker = declare_dependency(
  link_with: static_library(
    'broker',
    broker_sources,
    dependencies: broker_dependencies,
    cpp_pch: library_pch,
  ),
  dependencies: broker_dependencies,
)
unit_test_dependencies += broker
