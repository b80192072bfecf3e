base_sources += files('privileges.cpp', 'process.cpp')
