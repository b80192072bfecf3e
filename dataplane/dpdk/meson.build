dataplane_sources += files('absent.cpp')
