broker_sources += files('dispatch.cpp', 'log_budget.cpp', 'session.cpp', 'sessions.cpp')
unit_test_sources += files('tests/log_budget_test.cpp')
