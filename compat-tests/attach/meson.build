compat_sources = files('link_test.cpp', 'netlink_test.cpp', 'route_socket.cpp', 'socket_test.cpp')
compat_dependencies = [libmnl]
