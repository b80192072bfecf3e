runtime_sources += files(
  'checksum.cpp',
  'compare.cpp',
  'dynptr.cpp',
  'frame.cpp',
  'loops.cpp',
  'machine.cpp',
  'redirect.cpp',
)
runtime_native_sources += files(
  'format.cpp',
  'fragments.cpp',
  'jiffies.cpp',
  'native_symbols.cpp',
  'parse_number.cpp',
  'print.cpp',
  'probe_read.cpp',
  'skb/access.cpp',
  'skb/checksums.cpp',
  'skb/metadata.cpp',
  'skb/packet.cpp',
  'skb/resize.cpp',
  'skb/sockets.cpp',
  'syn_cookies.cpp',
  'table.cpp',
  'timers.cpp',
)
unit_test_sources += files('tests/frame_test.cpp', 'tests/table_test.cpp')
