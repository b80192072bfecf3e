runtime_sources += files('holdings.cpp', 'tail_call.cpp')
runtime_native_sources += files('cancellation.cpp')
