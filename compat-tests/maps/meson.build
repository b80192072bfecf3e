compat_sources = files(
  'btf_test.cpp',
  'creation_test.cpp',
  'faults_test.cpp',
  'helpers_test.cpp',
  'references_test.cpp',
  'sequence.cpp',
  'sequences_test.cpp',
  'value_types.cpp',
)
compat_bpf_sources = files('users.bpf.c')
