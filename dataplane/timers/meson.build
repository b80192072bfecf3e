dataplane_sources += files('timer_queue.cpp', 'timer_thread.cpp')
