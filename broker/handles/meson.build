broker_sources += files('bpffs_link.cpp', 'handles.cpp', 'memory_files.cpp', 'questions.cpp', 'timer_callbacks.cpp')
