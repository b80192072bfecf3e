broker_sources += files('dispatch.cpp', 'session.cpp', 'sessions.cpp')
