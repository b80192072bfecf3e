# Each target compiles what it tests with coverage and sanitizers, so this needs no build of its own.
sanitize = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
instrumented = declare_dependency(
  compile_args: [sanitize, '-g1', '-ffunction-sections'],
  # The libraries hold whole folders as one object, so the parsers again. The target's own copy wins.
  link_args: [sanitize, '-Wl,--gc-sections', '-Wl,--allow-multiple-definition'],
  dependencies: cli,
)

custom_target(
  input: 'seeds/types.bpf.c',
  output: 'types.bpf.o',
  depfile: 'types.bpf.d',
  command: compile_bpf,
)

fuzzers = []
foreach name, parsers : {
  'btf': ['broker/maps/btf_fields.cpp'],
  'bytecode': ['jit/decode/instruction.cpp', 'jit/decode/program.cpp'],
  'config': ['cli/config/config.cpp', 'cli/config/config_file.cpp', 'cli/config/cpu_list.cpp', 'cli/spelling.cpp'],
  'netlink': [
    'broker/netlink/ack.cpp',
    'broker/netlink/replies.cpp',
    'broker/netlink/requests.cpp',
    'broker/network/interface.cpp',
    'broker/network/netlink_message.cpp',
  ],
  'oci': ['broker/containers/oci_state.cpp', 'cli/oci/bundle.cpp'],
  'pcapng': ['cli/capture/pcapng_reader.cpp'],
  'runtime': ['oci/config.cpp', 'oci/identity.cpp'],
  'state': ['base/durable/durable_table.cpp'],
}
  sources = files('entry.cpp', name + '.cpp')
  foreach parser : parsers
    sources += files('..' / parser)
  endforeach
  fuzzers += executable(
    'fuzz-' + name,
    sources,
    cpp_args: '-DXB_FUZZ_TARGET=try_' + name,
    dependencies: instrumented,
    override_options: ['optimization=1', 'b_lundef=false'],
    build_by_default: false,
  )
endforeach

# A library, so that the linker takes the stand-in verifier and leaves the kernel's out.
instrumented_broker = static_library(
  'instrumented_broker',
  broker_sources,
  supervisor_sources,
  runtime_sources,
  runtime_native_sources,
  cpp_args: ['-fno-strict-aliasing', '-fpch-instantiate-templates'],
  cpp_pch: library_header,
  dependencies: instrumented,
  override_options: 'optimization=0',
  build_by_default: false,
)
bpf_attr_client = executable(
  'fuzz-bpf_attr-client',
  'bpf_attr/client.cpp',
  dependencies: [base, libbpf],
  build_by_default: false,
)
fuzzers += executable(
  'fuzz-bpf_attr',
  files('bpf_attr/target.cpp', 'bpf_attr/verifier.cpp', 'entry.cpp'),
  cpp_args: '-DXB_FUZZ_TARGET=try_bpf_attr',
  link_with: instrumented_broker,
  link_depends: bpf_attr_client,
  dependencies: instrumented,
  override_options: ['optimization=0', 'b_lundef=false'],
  build_by_default: false,
)
alias_target('fuzzers', fuzzers)
