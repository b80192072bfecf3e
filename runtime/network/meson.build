runtime_native_sources += files('check_mtu.cpp', 'fib_lookup.cpp', 'routing.cpp', 'symbols.cpp')
