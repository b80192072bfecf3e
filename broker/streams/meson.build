broker_sources += files(
  'perf_arrays.cpp',
  'perf_sink.cpp',
  'ring_buffers.cpp',
  'streams.cpp',
  'trace_buffer.cpp',
)
