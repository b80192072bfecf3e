broker_sources += files()
