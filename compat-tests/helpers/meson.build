compat_sources = files(
  'control_test.cpp',
  'cookies_test.cpp',
  'dynptrs_test.cpp',
  'frames_test.cpp',
  'metadata_test.cpp',
  'probe.cpp',
  'skb_test.cpp',
  'test_run_test.cpp',
  'text_test.cpp',
  'timers_test.cpp',
)
compat_bpf_sources = files(
  'control.bpf.c',
  'cookies.bpf.c',
  'dynptrs.bpf.c',
  'frames.bpf.c',
  'metadata.bpf.c',
  'skb.bpf.c',
  'text.bpf.c',
  'timers.bpf.c',
)
