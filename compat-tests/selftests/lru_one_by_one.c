// Linux's test_lru_map, with each case in a process of its own so that a failure hides no other.
#define main all_at_once
#include <test_lru_map.c>
#undef main

#define ALONE(call)  \
  if (fork() == 0) { \
    call;            \
    exit(0);         \
  } else {           \
    wait(NULL);      \
    putchar('\n');   \
  }

static void run_cases(int type, int flags, unsigned batch) {
  ALONE(test_lru_sanity0(type, flags))
  ALONE(test_lru_sanity1(type, flags, batch))
  ALONE(test_lru_sanity2(type, flags, batch))
  ALONE(test_lru_sanity3(type, flags, batch))
  ALONE(test_lru_sanity4(type, flags, batch))
  ALONE(test_lru_sanity5(type, flags))
  ALONE(test_lru_sanity6(type, flags, batch))
  ALONE(test_lru_sanity7(type, flags))
  ALONE(test_lru_sanity8(type, flags))
}

int main(void) {
  setbuf(stdout, NULL);
  nr_cpus = bpf_num_possible_cpus();
  run_cases(BPF_MAP_TYPE_LRU_HASH, 0, LOCAL_FREE_TARGET);
  run_cases(BPF_MAP_TYPE_LRU_PERCPU_HASH, 0, LOCAL_FREE_TARGET);
  run_cases(BPF_MAP_TYPE_LRU_HASH, BPF_F_NO_COMMON_LRU, PERCPU_FREE_TARGET);
  run_cases(BPF_MAP_TYPE_LRU_PERCPU_HASH, BPF_F_NO_COMMON_LRU, PERCPU_FREE_TARGET);
  return 0;
}
