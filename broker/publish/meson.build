broker_sources += files('code_source.cpp', 'compiler.cpp', 'dataplane_link.cpp', 'publisher.cpp')
