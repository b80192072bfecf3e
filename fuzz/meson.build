# Only the parsers are built with coverage and sanitizers, so this needs no build of its own.
sanitize = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
instrumented = declare_dependency(
  compile_args: [sanitize, '-g1', '-ffunction-sections'],
  link_args: [sanitize, '-Wl,--gc-sections'],
  dependencies: cli,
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
alias_target('fuzzers', fuzzers)
