broker_sources += files('attachments.cpp', 'rules.cpp', 'steering_program.cpp', 'xdp_link.cpp')
