// Linked in place of the selftests' own functions, so that no kernel module is loaded or removed.
#include <errno.h>
#include <stdbool.h>
#include <string.h>

extern char* program_invocation_short_name;

// test_progs skips what needs the module when this fails; test_verifier would run nothing at all.
int __wrap_load_bpf_testmod(bool verbose) {
  return strcmp(program_invocation_short_name, "test_verifier") == 0 ? 0 : -ENOENT;
}

int __wrap_unload_bpf_testmod(bool verbose) { return 0; }
