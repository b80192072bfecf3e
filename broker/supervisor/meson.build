broker_sources += files('child.cpp', 'inheritance.cpp', 'supervisor.cpp', 'vault.cpp')
