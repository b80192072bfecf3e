project(
  'xdp-broker',
  'cpp',
  version: '0.2.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=gnu++20', 'optimization=2', 'debug=false', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-DXB_VERSION="@0@"'.format(meson.project_version()),
  # Designated initialisers leave the other fields zero on purpose.
  '-Wno-missing-field-initializers',
  language: 'cpp',
)
source_root = include_directories('.')

# Most of the compiler's time goes to headers, so the files of a folder are often built as one.
as_one_unit = ['unity=on', 'unity_size=100']

# Precompiled headers shorten the second, sanitized build that CI makes.
library_header = meson.project_source_root() / 'base/precompiled/library.hpp'
is_sanitized = get_option('b_sanitize') != 'none'
library_pch = is_sanitized ? library_header : []
if is_sanitized
  add_project_arguments('-fno-sanitize-recover=all', '-fpch-instantiate-templates', language: 'cpp')
endif

if is_sanitized or get_option('debug')
  add_project_arguments('-DXB_CHECK_LOCK_ORDER', language: 'cpp')
endif

subdir('base/versions')

threads = dependency('threads')
fmt = dependency('fmt')
spdlog = dependency('spdlog')
libbpf = dependency('libbpf')
libmnl = dependency('libmnl')
libsodium = dependency('libsodium')
json = dependency('nlohmann_json')

# Each component adds its tests/ folder's files here; they link into one executable.
unit_test_sources = []
unit_test_dependencies = []

subdir('base')
subdir('runtime')
subdir('protocol')
if get_option('jit')
  subdir('jit')
endif
subdir('dataplane')
subdir('bpffs')
subdir('shim')
subdir('oci')
subdir('supervisor')
subdir('broker')
subdir('cli')

# The executables sit side by side, where each finds the others.
parts = {'xdp-broker': [cli_main, cli], 'xdp-broker-dataplane': [dataplane_main, [dataplane, dpdk_ports]]}
if get_option('jit')
  parts += {'xdp-broker-jit': [jit_main, jit]}
endif
executables = []
foreach name, part : parts
  executables += executable(
    name,
    part[0],
    dependencies: part[1],
    install: true,
    install_dir: get_option('sbindir'),
  )
endforeach
# The package xdp-broker holds this one, and xdp-broker-dpdk the other.
executables += executable('dataplane-without-dpdk', dataplane_main, dependencies: [dataplane, without_dpdk])
foreach name, sources : {
  'xdp-broker-launcher': launcher_sources,
  'xdp-broker-runtime': oci_runtime_sources,
}
  executables += executable(
    name,
    sources,
    link_with: standalone_shim,
    kwargs: standalone_options,
    install: true,
    install_dir: get_option('sbindir'),
  )
endforeach

subdir('examples')
subdir('packaging')
alias_target('product', executables, examples)

# Tests spend their time in the product and in the kernel; optimising them only slows the build.
test_options = ['optimization=0']
executable(
  'unit-tests',
  unit_test_sources,
  dependencies: [catch2, unit_test_dependencies],
  cpp_args: is_sanitized ? '-DXB_TESTS_CONFINEMENT' : [],
  cpp_pch: is_sanitized ? 'base/precompiled/tests.hpp' : [],
  override_options: test_options,
  build_by_default: false,  # scripts/unit-tests builds it with sanitizers.
)
executable(
  'broker-tests',
  broker_test_sources,
  dependencies: [catch2, broker],
  cpp_pch: is_sanitized ? 'base/precompiled/tests.hpp' : [],
  override_options: test_options,
  build_by_default: false,  # scripts/thread-tests builds it with ThreadSanitizer.
)
executable(
  'map-thread-tests',
  map_sources,
  map_thread_tests,
  dependencies: [catch2, base],
  cpp_args: ['-fsanitize=thread', '-fno-strict-aliasing'],
  link_args: '-fsanitize=thread',
  override_options: ['optimization=1', 'b_sanitize=none'],
  build_by_default: false,
)
subdir('compat-tests')
subdir('system-tests')
subdir('bench')
if get_option('fuzz')
  subdir('fuzz')
endif
