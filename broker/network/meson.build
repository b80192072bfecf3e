broker_sources += files('interface.cpp', 'namespace.cpp', 'netlink_message.cpp', 'rtnetlink.cpp')
