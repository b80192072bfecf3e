compat_support_dependencies = [base, libbpf, catch2]
compat_support = declare_dependency(
  link_with: static_library(
    'compat_support',
    'bpf.cpp',
    'fd_leak_check.cpp',
    'frames.cpp',
    'host.cpp',
    'instructions.cpp',
    'kernel.cpp',
    'network.cpp',
    'object.cpp',
    'outcome.cpp',
    'transcript.cpp',
    dependencies: compat_support_dependencies,
    override_options: test_options,
  ),
  dependencies: compat_support_dependencies,
)
