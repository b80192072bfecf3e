broker_sources += files('attachments.cpp', 'rules.cpp', 'xdp_link.cpp')
