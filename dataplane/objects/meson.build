dataplane_sources += files()
