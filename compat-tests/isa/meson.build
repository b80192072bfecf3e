compat_sources = files(
  'bytes_test.cpp',
  'control_flow_test.cpp',
  'features_test.cpp',
  'generator.cpp',
  'operands_test.cpp',
  'random_test.cpp',
  'unbounded_test.cpp',
)
compat_bpf_sources = files('calls.bpf.c', 'unbounded.bpf.c')
