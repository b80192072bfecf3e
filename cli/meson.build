cli_sources = files(
  'background.cpp',
  'capture/capture.cpp',
  'capture/libpcap/pcap.cpp',
  'capture/pcapng.cpp',
  'capture/replay.cpp',
  'compatibility.cpp',
  'config/config.cpp',
  'config/config_file.cpp',
  'config/cpu_list.cpp',
  'control_client.cpp',
  'doctor/doctor.cpp',
  'doctor/host.cpp',
  'doctor/interface.cpp',
  'errors.cpp',
  'keygen.cpp',
  'oci/bundle.cpp',
  'oci/oci.cpp',
  'run.cpp',
  'serve.cpp',
  'spelling.cpp',
  'stop.cpp',
  'watch/table.cpp',
  'watch/views.cpp',
  'watch/watch.cpp',
)
cli_dependencies = [broker, shim, dependency('libpcap'), dependency('tomlplusplus')]
cli = declare_dependency(
  link_with: static_library('cli', cli_sources, dependencies: cli_dependencies),
  dependencies: cli_dependencies,
)
cli_main = files('main.cpp')
