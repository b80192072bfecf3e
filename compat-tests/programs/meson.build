compat_sources = files(
  'attr_test.cpp',
  'btf_test.cpp',
  'calls_test.cpp',
  'extension_test.cpp',
  'info_test.cpp',
  'load_test.cpp',
)
compat_bpf_sources = files('extensible.bpf.c', 'extensions.bpf.c')
