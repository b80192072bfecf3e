# Sources are compiled natively and to bitcode; native sources only natively.
# docs/compiler.md has the rules for code that goes to bitcode.
runtime_sources = files('burst.cpp')
runtime_native_sources = []
subdir('control_flow')
subdir('maps')
subdir('helpers')
subdir('streams')
subdir('network')

runtime = declare_dependency(
  link_with: static_library(
    'runtime',
    runtime_sources,
    runtime_native_sources,
    dependencies: base,
    cpp_args: '-fno-strict-aliasing',
    cpp_pch: library_pch,
  ),
  dependencies: base,
)
unit_test_dependencies += runtime

# Loops stay as they are written: the jit unrolls and vectorises them once their bounds are
# constants and the CPU is known.
to_bitcode = generator(
  clang,
  arguments: [
    ['-x', 'c++', '-std=gnu++20', '-I' + meson.project_source_root(), '-DNDEBUG', '-DXB_BITCODE'],
    ['-O2', '-fno-unroll-loops', '-fno-vectorize', '-fno-slp-vectorize', '-fno-strict-aliasing'],
    ['-fPIC', '-fno-semantic-interposition', '-fno-exceptions', '-fno-stack-protector'],
    ['-MD', '-MF', '@DEPFILE@', '-emit-llvm', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ],
  output: '@BASENAME@.bc',
  depfile: '@BASENAME@.d',
)
runtime_bitcode = custom_target(
  input: to_bitcode.process(runtime_sources, preserve_path_from: meson.current_source_dir()),
  output: 'runtime.bc',
  command: [find_program('llvm-link-' + llvm_major), '@INPUT@', '-o', '@OUTPUT@'],
)
