runtime_native_sources += files('table.cpp')
