broker_sources += files(
  'btf.cpp',
  'btf_commands.cpp',
  'client_log.cpp',
  'extension_link.cpp',
  'extension_target.cpp',
  'load.cpp',
  'program.cpp',
  'program_commands.cpp',
  'run_statistics.cpp',
  'submission.cpp',
)
