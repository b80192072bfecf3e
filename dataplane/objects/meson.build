dataplane_sources += files('native_code.cpp', 'object_store.cpp', 'reclaimer.cpp')
