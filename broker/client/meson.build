broker_sources += files('client.cpp', 'credentials.cpp')
