subdir('support')

# Each area's meson.build sets compat_sources, and may set the other two lists. It becomes the
# executable compat-tests/compat-AREA, with its NAME.bpf.c files at compat-tests/AREA-NAME.bpf.o.
foreach area : ['programs', 'isa', 'maps', 'helpers', 'bpffs', 'streams', 'attach', 'routing', 'traffic', 'kernel', 'topologies', 'examples']
  compat_sources = []
  compat_bpf_sources = []
  compat_dependencies = []
  subdir(area)

  objects = []
  foreach source : compat_bpf_sources
    objects += custom_target(
      input: source,
      output: area + '-@BASENAME@.o',
      depfile: area + '-@BASENAME@.d',
      command: compile_bpf,
    )
  endforeach
  if compat_sources.length() > 0
    executable(
      'compat-' + area,
      compat_sources,
      dependencies: [compat_support, compat_dependencies],
      link_depends: objects,
      override_options: test_options + as_one_unit,
    )
  endif
endforeach
