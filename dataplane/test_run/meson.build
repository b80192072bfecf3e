dataplane_sources += files('repeater.cpp', 'test_frames.cpp', 'test_runner.cpp')
