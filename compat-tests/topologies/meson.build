compat_sources = files('bond_test.cpp', 'hooks_test.cpp', 'stacked_test.cpp')
compat_bpf_sources = files('../traffic/traffic.bpf.c')
