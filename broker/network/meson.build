broker_sources += files(
  'holders.cpp',
  'interface.cpp',
  'namespace.cpp',
  'netlink_message.cpp',
  'networks.cpp',
  'rtnetlink.cpp',
)
unit_test_sources += files('tests/netlink_message_test.cpp')
