compat_sources = files('perf_buffer_test.cpp', 'ring_buffer_test.cpp')
compat_bpf_sources = files('producers.bpf.c')
