broker_sources += files(
  'holders.cpp',
  'interface.cpp',
  'namespace.cpp',
  'netlink_message.cpp',
  'networks.cpp',
  'rtnetlink.cpp',
)
