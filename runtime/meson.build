# Sources are compiled natively and to bitcode; native sources only natively.
runtime_sources = []
runtime_native_sources = []
subdir('maps')
subdir('helpers')
subdir('streams')
subdir('network')

runtime = declare_dependency(
  link_with: static_library('runtime', runtime_sources, runtime_native_sources, dependencies: base),
  dependencies: base,
)
unit_test_dependencies += runtime
