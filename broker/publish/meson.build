broker_sources += files('dataplane_link.cpp', 'publisher.cpp')
