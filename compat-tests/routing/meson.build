compat_sources = files()
compat_bpf_sources = files()
