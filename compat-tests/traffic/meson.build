compat_sources = files('af_xdp_test.cpp', 'dispatcher_test.cpp', 'metadata_test.cpp', 'redirect_test.cpp', 'verdict_test.cpp')
compat_bpf_sources = files('components.bpf.c', 'metadata.bpf.c', 'traffic.bpf.c')
compat_dependencies = [dependency('libxdp')]
