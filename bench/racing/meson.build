race_programs = []
foreach name : ['counter', 'filter', 'redirect']
  race_programs += custom_target(
    input: name + '.bpf.c',
    output: name + '.bpf.o',
    depfile: name + '.bpf.d',
    command: compile_bpf,
    build_by_default: true,
  )
endforeach

race_tuning = ['-O3', '-march=native', '-DALLOW_EXPERIMENTAL_API']
alias_target(
  'race',
  executables,
  examples,
  race_programs,
  executable(
    'race-load',
    'load.cpp',
    dependencies: [compat_support, libmnl],
    override_options: ['optimization=1'],
  ),
  executable('race-by-hand', 'by_hand.cpp', dependencies: libdpdk, cpp_args: race_tuning,
             include_directories: source_root),
  shared_module('race-wire', 'wire.cpp', dependencies: libdpdk, cpp_args: race_tuning,
                include_directories: source_root),
)
