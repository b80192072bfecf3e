broker_sources += files(
  'kernel_route.cpp',
  'links.cpp',
  'mirror.cpp',
  'policy.cpp',
  'routes.cpp',
  'tables.cpp',
)
