broker_sources += files('capture.cpp', 'metrics.cpp', 'metrics_server.cpp', 'status.cpp')
