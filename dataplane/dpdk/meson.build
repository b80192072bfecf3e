without_dpdk = declare_dependency(sources: 'absent.cpp')
dpdk_ports = without_dpdk
libdpdk = dependency('libdpdk', required: get_option('dpdk'), include_type: 'system')
if libdpdk.found()
  # A library of its own, so that the compiler flags that DPDK asks for reach no other code.
  dpdk_ports = declare_dependency(
    link_with: static_library(
      'dataplane_dpdk',
      files('dpdk_port.cpp', 'eal.cpp', 'ethdev.cpp', 'ethdev_queues.cpp', 'mbuf_pool.cpp'),
      # The first is for rte_dev_dma_map.
      cpp_args: ['-DALLOW_EXPERIMENTAL_API', '-fno-strict-aliasing'],
      dependencies: [protocol, libdpdk],
    ),
  )
endif
