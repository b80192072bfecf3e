oci_sources = files('config.cpp', 'identity.cpp')

# A DaemonSet copies it to hosts of any distribution.
oci_runtime_sources = oci_sources + files('../base/replace_file.cpp', 'invocation.cpp', 'runtime_main.cpp')
