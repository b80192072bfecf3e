dataplane_sources += files('timer_queue.cpp', 'timer_thread.cpp')
unit_test_sources += files('tests/timer_queue_test.cpp')
