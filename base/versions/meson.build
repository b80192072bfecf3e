# The clang that compiles the runtime to bitcode must match the LLVM that the jit links.
llvm_major = run_command('bash', '-c', '. "$0" && echo $llvm', files('debian.sh'), check: true).stdout().strip()
clang = find_program('clang-' + llvm_major)
add_project_arguments('-DXB_CLANG="clang-@0@"'.format(llvm_major), language: 'cpp')

# Newer Meson turns these on, and they cost the dataplane a check for each access to an array.
if not is_sanitized
  add_project_arguments('-U_GLIBCXX_ASSERTIONS', language: 'cpp')
endif

catch2 = dependency('catch2-with-main', required: false)
if not catch2.found()
  catch2 = declare_dependency(
    link_with: static_library('catch2_main', 'catch_main.cpp', cpp_args: '-O0', build_by_default: false),
    compile_args: '-DCATCH_CONFIG_FAST_COMPILE',
  )
endif
