base_sources += files('privileges.cpp', 'process.cpp', 'pulse.cpp')

libseccomp = dependency('libseccomp')
# Apart from base, so that only its users link libseccomp.
confinement = declare_dependency(sources: files('confinement.cpp'), dependencies: libseccomp)

unit_test_sources += files('tests/process_test.cpp')
unit_test_dependencies += confinement
