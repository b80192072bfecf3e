broker_sources += files(
  'holders.cpp',
  'interface.cpp',
  'mirror/kernel_route.cpp',
  'mirror/links.cpp',
  'mirror/mirror.cpp',
  'mirror/policy.cpp',
  'mirror/routes.cpp',
  'mirror/tables.cpp',
  'namespace.cpp',
  'netlink_message.cpp',
  'networks.cpp',
  'rtnetlink.cpp',
)
unit_test_sources += files('tests/netlink_message_test.cpp')
