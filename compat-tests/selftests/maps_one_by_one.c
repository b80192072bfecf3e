// Linux's test_maps, one function at a time: `test_maps hashmap` runs it, and `test_maps` lists
// them. Those for socket and task maps are left out, since XDP programs cannot use such maps.
#define main all_at_once
#include <test_maps.c>
#undef main

static const char* wanted;

static bool chosen(const char* name) {
  if (!wanted) puts(name);
  return wanted && strcmp(name, wanted) == 0;
}

// Linux runs these with and without preallocation.
#define BOTH_WAYS(name, ...)                \
  if (chosen(#name)) {                      \
    map_opts.map_flags = 0;                 \
    test_##name(__VA_ARGS__);               \
    map_opts.map_flags = BPF_F_NO_PREALLOC; \
    test_##name(__VA_ARGS__);               \
    return 0;                               \
  }

#define DEFINE_TEST(name) \
  if (chosen(#name)) {    \
    test_##name();        \
    return 0;             \
  }

int main(int argc, char** argv) {
  wanted = argv[1];
  BOTH_WAYS(hashmap, 0, NULL)
  BOTH_WAYS(hashmap_percpu, 0, NULL)
  BOTH_WAYS(hashmap_walk, 0, NULL)
  BOTH_WAYS(hashmap_zero_seed)
  BOTH_WAYS(arraymap, 0, NULL)
  BOTH_WAYS(arraymap_percpu, 0, NULL)
  BOTH_WAYS(arraymap_percpu_many_keys)
  BOTH_WAYS(devmap, 0, NULL)
  BOTH_WAYS(devmap_hash, 0, NULL)
  BOTH_WAYS(map_large)
  BOTH_WAYS(map_parallel)
  BOTH_WAYS(map_stress)
  BOTH_WAYS(map_rdonly)
  BOTH_WAYS(map_wronly)
  BOTH_WAYS(queuemap, 0, NULL)
  BOTH_WAYS(stackmap, 0, NULL)
  BOTH_WAYS(map_in_map)
#include <map_tests/tests.h>
  return wanted != NULL;
}
