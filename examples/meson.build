# The command of a custom_target that compiles a *.bpf.c file. Clang 14 has no ISA v4.
compile_bpf = [
  find_program('clang-19'),
  ['-target', 'bpf', '-mcpu=v3', '-O2', '-g', '-Wall', '-Werror'],
  ['-I', meson.project_source_root()],
  ['-idirafter', '/usr/include/@0@-linux-gnu'.format(host_machine.cpu_family())],
  ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
]

examples = []
foreach name : [
  'balancer',
  'checksum_filter',
  'drop',
  'firewall',
  'flow_counter',
  'http_observer',
  'length_histogram',
  'mac_swap',
  'packet_too_big',
  'pass',
  'ping_responder',
  'pipeline',
  'prefix_filter',
  'protocol_counter',
  'router',
  'simple_balancer',
  'snapshot',
]
  examples += custom_target(
    input: name + '.bpf.c',
    output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: compile_bpf,
    install: true,
    install_dir: get_option('datadir') / 'xdp-broker/examples',
  )
endforeach

# For the executables that open the examples when they run.
example_objects = declare_dependency(
  sources: custom_target(input: examples, output: 'built.h', command: ['touch', '@OUTPUT@']),
)
