dataplane_sources += files('native_code.cpp', 'object_store.cpp', 'perf_map.cpp', 'program_memory.cpp', 'reclaimer.cpp',
                           'ring_feed.cpp')
