broker_sources += files('compiler.cpp', 'dataplane_link.cpp', 'publisher.cpp')
