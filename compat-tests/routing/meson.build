compat_sources = files('check_mtu_test.cpp', 'fib_lookup_test.cpp', 'multipath_test.cpp')
compat_bpf_sources = files('helpers.bpf.c')
