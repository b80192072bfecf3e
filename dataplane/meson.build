dataplane_sources = files('control_loop.cpp', 'cpu_slots.cpp')
dataplane_dependencies = [protocol]
subdir('objects')
subdir('test_run')
subdir('timers')

dataplane = declare_dependency(
  link_with: static_library('dataplane', dataplane_sources, dependencies: dataplane_dependencies),
  dependencies: dataplane_dependencies,
)
dataplane_main = files('main.cpp')
unit_test_dependencies += dataplane
