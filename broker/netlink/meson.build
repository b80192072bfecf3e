broker_sources += files(
  'ack.cpp',
  'attachment_view.cpp',
  'client_socket.cpp',
  'receipts.cpp',
  'receive.cpp',
  'replies.cpp',
  'requests.cpp',
  'send.cpp',
  'set_xdp.cpp',
  'syscalls.cpp',
  'transfer.cpp',
  'window.cpp',
)
unit_test_sources += files('tests/replies_test.cpp', 'tests/requests_test.cpp')
