broker_sources += files('arguments.cpp', 'lane.cpp', 'skb.cpp', 'test_run.cpp', 'xdp.cpp')
