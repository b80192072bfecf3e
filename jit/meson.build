llvm = dependency('llvm', version: ['>=' + llvm_major, '<@0@'.format(llvm_major.to_int() + 1)], method: 'config-tool', include_type: 'system')

embedded_bitcode = custom_target(
  input: ['link/embedded_bitcode.s', runtime_bitcode],
  output: 'embedded_bitcode.o',
  command: [clang, '-c', '@INPUT0@', '-I', meson.project_build_root() / 'runtime', '-o', '@OUTPUT@'],
)

jit_sources = files(
  'analyse/analysis.cpp',
  'analyse/cycles.cpp',
  'analyse/frame_layout.cpp',
  'analyse/helper_buffers.cpp',
  'analyse/map_shapes.cpp',
  'analyse/state.cpp',
  'burst/burst.cpp',
  'burst/execution_fields.cpp',
  'burst/repeat.cpp',
  'compile.cpp',
  'decode/instruction.cpp',
  'decode/program.cpp',
  'emit/immediates.cpp',
  'emit/target.cpp',
  'lift/arithmetic.cpp',
  'lift/calls.cpp',
  'lift/conventions.cpp',
  'lift/function_lifter.cpp',
  'lift/lift.cpp',
  'lift/memory.cpp',
  'lift/storage.cpp',
  'lift/symbols.cpp',
  'link/link.cpp',
  'link/runtime_module.cpp',
  'merge/bytes.cpp',
  'merge/copies.cpp',
  'merge/forward.cpp',
  'merge/gather.cpp',
  'merge/loads_first.cpp',
  'merge/recurrences.cpp',
  'optimise/guards.cpp',
  'optimise/optimise.cpp',
  'optimise/paths.cpp',
  'optimise/weights.cpp',
  'scout/hints.cpp',
  'scout/paths.cpp',
  'scout/scout.cpp',
  'scout/treatment.cpp',
  'server.cpp',
  'source/adopt.cpp',
  'source/bind_calls.cpp',
  'source/semantics.cpp',
)
jit_dependencies = [protocol, llvm, confinement]
jit = declare_dependency(
  link_with: static_library(
    'jit',
    jit_sources,
    embedded_bitcode,
    dependencies: jit_dependencies,
    cpp_pch: is_sanitized ? 'precompiled/llvm.hpp' : [],
  ),
  dependencies: jit_dependencies,
)
jit_main = files('main.cpp')

unit_test_sources += files('tests/analysis_test.cpp', 'tests/compile_test.cpp', 'tests/scout_test.cpp')
unit_test_dependencies += jit
