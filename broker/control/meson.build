broker_sources += files('control_server.cpp', 'directory.cpp', 'sockets.cpp')
