broker_sources += files('tenants.cpp')
