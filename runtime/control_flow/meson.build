runtime_sources += files('control_flow.cpp')
