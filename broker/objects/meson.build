broker_sources += files('object.cpp', 'registry.cpp')
