broker_sources += files('allow_list.cpp', 'kernel_verifier.cpp', 'twins.cpp')
