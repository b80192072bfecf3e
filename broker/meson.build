broker_dependencies = [protocol, bpffs, libbpf, libmnl, libseccomp, libsodium, json]
broker_folders = {'oci': oci_sources, 'top': files('broker.cpp', 'wind_up.cpp')}

# Each layer's sources, from the lowest up.
foreach layer, names : {
  'common': 'reserves',
  'state': 'vault',
  'client': 'client credentials paths',
  'objects': 'kernel_objects registry',
  'peers': 'bpffs_link dataplane_link',
  'network': '''egress_chains ethtool holders interface namespace netlink_message networks
    rtnetlink search sysfs''',
  'records': 'disk_records kept_file',
  'tenants': 'tenants',
  'maps': 'btf_fields free_memory map print references storage',
  'verify': 'allow_list kernel_verifier twins',
  'store': 'certificates keys store stored_code subject',
  'programs': 'extension_target program run_statistics',
  'source_ir': 'binding manifest source_ir',
  'code': 'compiler sources',
  'routing': 'kernel_route links mirror mirrors multipath policy routes tables',
  'publish': 'cookie_program publisher',
  'streams': 'perf_arrays perf_sink ring_buffers streams trace_buffer',
  'handles': 'handles kernel_files memory_files questions timer_callbacks',
  'kernel': 'gateway loader sharing',
  'ports': '''adjustments client_sockets lifeline pass_device port port_networks ports receivers sockets
    stand_ins steered_port steering_hook tap_port taps''',
  'attach': 'attachments extension_link rules xdp_link',
  'bpf': 'client_log request submission',
  'map_types': 'elements table',
  'test_run': 'arguments lane skb test_run xdp',
  'commands': 'batches btf elements ids kernel_calls links maps pins program_load programs table',
  'calls': 'aftercare call_trace dispatch log_budget refusals session sessions sockets windows',
  'netlink': '''ack attachment_view client_socket receipts receive replies requests send
    set_xdp transfer window''',
  'files': 'attach_mount mmap mount_options mount_table mounts procfs statfs syscalls xdp_sockets',
  'containers': 'containers kept_pins oci_state',
  'watch': 'capture metrics metrics_server status',
  'control': 'control_server service_door',
}
  sources = []
  foreach name : names.split()
    sources += files(layer / name + '.cpp')
  endforeach
  broker_folders += {layer: sources}
endforeach

broker_sources = []
broker_libraries = []
foreach folder, sources : broker_folders
  broker_sources += sources
  broker_libraries += static_library(
    folder,
    sources,
    dependencies: broker_dependencies,
    override_options: as_one_unit,
  )
endforeach
broker = declare_dependency(link_with: broker_libraries, dependencies: broker_dependencies)
subdir('tests')
unit_test_dependencies += broker
