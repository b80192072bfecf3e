# Whether each workload is also compiled as ordinary C. Tail calls, ring buffers and the routing
# table have no plain counterpart.
workloads = {
  'balancer': true,
  'checksum_filter': true,
  'firewall': true,
  'flow_counter': true,
  'http_observer': false,
  'length_histogram': true,
  'mac_swap': true,
  'packet_too_big': true,
  'ping_responder': true,
  'pipeline': false,
  'prefix_filter': true,
  'protocol_counter': true,
  'router': false,
  'simple_balancer': true,
  'snapshot': true,
}

workload_builds = []
foreach name, has_native : workloads
  source = files('workloads' / name + '.bpf.c')
  workload_builds += custom_target(
    input: source,
    output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: compile_bpf,
  )
  if has_native
    workload_builds += custom_target(
      input: [source, 'native/library.c'],
      output: name + '.so',
      depfile: name + '.so.d',
      command: [
        clang,
        ['-O3', '-march=native', '-fno-strict-aliasing', '-Wall'],
        ['-shared', '-fPIC', '-fvisibility=protected', '-fuse-ld=lld-' + llvm_major],
        ['-I', meson.current_source_dir() / 'native', '-I', meson.project_source_root()],
        ['-MD', '-MF', '@DEPFILE@', '-include', '@INPUT0@', '@INPUT1@', '-o', '@OUTPUT@'],
      ],
    )
  endif
endforeach

executable(
  'bench-client',
  'client/bpf_side.cpp',
  'client/control_path.cpp',
  'client/main.cpp',
  'client/native_side.cpp',
  'client/packet_path.cpp',
  'client/routes.cpp',
  'client/side.cpp',
  'client/workloads.cpp',
  dependencies: [compat_support, json, libmnl],
  link_depends: workload_builds,
  override_options: ['optimization=1'] + as_one_unit,
)

subdir('ports')
if libdpdk.found()
  subdir('racing')
endif
