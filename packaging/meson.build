sbindir = get_option('prefix') / get_option('sbindir')
sysconfdir = get_option('prefix') / get_option('sysconfdir')

configure_file(
  input: 'xdp-broker.service.in',
  output: 'xdp-broker.service',
  configuration: {'sbindir': sbindir, 'sysconfdir': sysconfdir},
  install_dir: 'lib/systemd/system',
)
# Settings that are there already stay.
meson.add_install_script(
  'sh',
  '-c',
  'test -e "$DESTDIR$1" || install -Dm644 "$0" "$DESTDIR$1"',
  files('xdp-broker.toml'),
  sysconfdir / 'xdp-broker.toml',
)
install_man('xdp-broker.8')
install_data(
  'completion.bash',
  rename: 'xdp-broker',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
install_data('podman.conf', install_dir: get_option('datadir') / 'xdp-broker')
install_subdir('kubernetes', install_dir: get_option('datadir') / 'xdp-broker')
install_subdir('../docs', strip_directory: true, install_dir: get_option('datadir') / 'doc/xdp-broker')
