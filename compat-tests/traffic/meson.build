compat_sources = files('redirect_test.cpp', 'verdict_test.cpp')
compat_bpf_sources = files('traffic.bpf.c')
