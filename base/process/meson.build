base_sources += files()
