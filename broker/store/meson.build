# Compiled code has the runtime's layouts built in, so a stored object suits only the same runtime.
runtime_digest = custom_target(
  input: runtime_bitcode,
  output: 'runtime_digest.hpp',
  capture: true,
  command: [
    'sh',
    '-c',
    'printf \'#pragma once\n#include <string_view>\nconstexpr std::string_view kRuntimeDigest = "%s";\n\' "$(sha256sum <"$0" | cut -c1-64)"',
    '@INPUT@',
  ],
)
broker_sources += files('certificates.cpp', 'keys.cpp', 'store.cpp', 'stored_code.cpp', 'subject.cpp')
broker_sources += runtime_digest
unit_test_sources += files('tests/store_test.cpp')
