dataplane_sources = files(
  'af_xdp/pool_memory.cpp',
  'af_xdp/xsk_memory.cpp',
  'af_xdp/xsk_port.cpp',
  'af_xdp/xsk_queue.cpp',
  'control_loop.cpp',
  'cpu_slots.cpp',
  'frames/checksum.cpp',
  'frames/low_memory.cpp',
  'frames/scratch.cpp',
  'frames/tcp_train.cpp',
  'kernel/offloads.cpp',
  'kernel/socket_outlet.cpp',
  'kernel/tap.cpp',
  'ports/lasting_counters.cpp',
  'ports/port_table.cpp',
  'workers/forwarder.cpp',
  'workers/redirect.cpp',
  'workers/worker.cpp',
)
# Only libxdp's ring accessors are used, and they are inline.
libxdp_headers = dependency('libxdp').partial_dependency(compile_args: true, includes: true)
dataplane_dependencies = [protocol, confinement, libxdp_headers]
subdir('dpdk')
subdir('objects')
subdir('test_run')
subdir('timers')

dataplane = declare_dependency(
  link_with: static_library(
    'dataplane',
    dataplane_sources,
    dependencies: dataplane_dependencies,
    cpp_pch: library_pch,
  ),
  dependencies: dataplane_dependencies,
)
dataplane_main = files('main.cpp')
unit_test_dependencies += [dataplane, dpdk_ports]
unit_test_sources += files(
  'tests/cpu_slots_test.cpp',
  'tests/forwarder_test.cpp',
  'tests/frames_test.cpp',
  'tests/nic_test.cpp',
)
