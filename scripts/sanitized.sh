# shellcheck shell=bash
# What scripts/address-tests and scripts/thread-tests share.

# The supervisor would hide a process that ends with a report, so reports go to files.
reports=$(mktemp -d /tmp/sanitizer-reports.XXXXXX)
trap 'rm -rf "$reports"' EXIT
chmod 1777 "$reports"
export TEST_PATIENCE=${TEST_PATIENCE:-3} COMPAT_TIMEOUT=${COMPAT_TIMEOUT:-900}
export SOAK_WITHOUT=use_up_threads # It limits the address space, and the sanitizer itself fails.
status=0

# finish_with_system_tests [PYTEST-ARGUMENT...]
finish_with_system_tests() {
  # The first of these builds the product. The others would measure or limit the sanitizer's memory.
  /usr/bin/python3 -m pytest --quiet \
    --deselect system-tests/test_readme.py::test_the_demo_counts_its_traffic_and_ci_runs_the_other_script \
    --deselect system-tests/test_scale.py::test_creating_and_closing_leaves_fds_and_memory_flat \
    --deselect 'system-tests/test_health.py::test_idle_clients_leave_enough_to_serve_and_restart[--as' \
    "$@" || status=1
  if compgen -G "$reports/*" >/dev/null; then
    cat "$reports"/*
    status=1
  fi
  ((status == 0)) && echo "No finding, and all passed"
}
