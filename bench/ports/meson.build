executable(
  'bench-traffic',
  'traffic.cpp',
  dependencies: compat_support,
  link_depends: custom_target(
    input: 'counting.bpf.c',
    output: 'counting.bpf.o',
    depfile: 'counting.bpf.d',
    command: compile_bpf,
  ),
  override_options: ['optimization=1'],
)
