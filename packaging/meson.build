sbindir = get_option('prefix') / get_option('sbindir')
sysconfdir = get_option('prefix') / get_option('sysconfdir')

configure_file(
  input: 'xdp-broker.service.in',
  output: 'xdp-broker.service',
  configuration: {'sbindir': sbindir, 'sysconfdir': sysconfdir},
  install_dir: 'lib/systemd/system',
)
install_data('xdp-broker.toml', install_dir: sysconfdir)
install_man('xdp-broker.8')
install_data(
  'completion.bash',
  rename: 'xdp-broker',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)

foreach example : examples
  custom_target(
    input: example,
    output: '@PLAINNAME@',
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: get_option('datadir') / 'xdp-broker/examples',
  )
endforeach
