// A loader that needs no library, for containers. It answers each line of its input:
//
//   attach INTERFACE   attaches a program that counts frames
//   redirect INDEX     makes the next such program redirect to that interface
//   leak               loads a program that takes CAP_PERFMON
//   filter             attaches a socket filter, which runs in the kernel
//   devmap INTERFACE   puts that in a devmap
//   btf                loads 15 MiB of BTF, and keeps it
//   links              prints how many links it can list
//   pin PATH           pins the counter
//   count              prints it
//   map ENTRIES        creates a map, and keeps it
//   mapped ENTRIES     creates a map, and keeps only a mapping of it
//   unmap              ends the last such mapping
//   list               prints how many maps it can list
//   open ID            opens a map by its id
//   storm              checks that signals never make a call run twice
#include <errno.h>
#include <linux/bpf.h>
#include <linux/btf.h>
#include <net/if.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static int counter = -1;
static int redirect_index = 0;

static int bpf(int command, union bpf_attr* attr) {
  return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

// An initialiser would leave the rest of the union undefined, and the kernel wants zeros.
static union bpf_attr* new_attr(void) {
  static union bpf_attr attr;
  return memset(&attr, 0, sizeof(attr));
}

static int create_map(int type, int entries) {
  union bpf_attr* attr = new_attr();
  attr->map_type = type;
  attr->key_size = sizeof(uint32_t);
  attr->value_size = sizeof(uint64_t);
  attr->max_entries = entries;
  return bpf(BPF_MAP_CREATE, attr);
}

static void* mapping = NULL;

static int keep_only_mapping(int entries) {
  union bpf_attr* attr = new_attr();
  attr->map_type = BPF_MAP_TYPE_ARRAY;
  attr->key_size = sizeof(uint32_t);
  attr->value_size = sizeof(uint64_t);
  attr->max_entries = entries;
  attr->map_flags = BPF_F_MMAPABLE;
  const int map = bpf(BPF_MAP_CREATE, attr);
  if (map < 0) return -1;
  mapping = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, map, 0);
  return mapping == MAP_FAILED ? -1 : close(map);
}

static int access_element(int command, int map, uint32_t key, uint64_t* value, int flags) {
  union bpf_attr* attr = new_attr();
  attr->map_fd = map;
  attr->key = (uintptr_t)&key;
  attr->value = (uintptr_t)value;
  attr->flags = flags;
  return bpf(command, attr);
}

static int load_program(int type, const struct bpf_insn* code, size_t size) {
  union bpf_attr* attr = new_attr();
  attr->prog_type = type;
  attr->insns = (uintptr_t)code;
  attr->insn_cnt = size / sizeof(*code);
  attr->license = (uintptr_t) "GPL";
  return bpf(BPF_PROG_LOAD, attr);
}

static int load_counting_program(void) {
  const struct bpf_insn pass = {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, XDP_PASS};
  const struct bpf_insn redirect = {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_redirect};
  const struct bpf_insn code[] = {
      {BPF_LD | BPF_DW | BPF_IMM, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, counter},
      {0},
      {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, 1},
      {BPF_STX | BPF_DW | BPF_ATOMIC, BPF_REG_1, BPF_REG_2, 0, BPF_ADD},
      {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_1, 0, 0, redirect_index},
      {BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, 0},
      redirect_index != 0 ? redirect : pass,
      {BPF_JMP | BPF_EXIT},
  };
  return load_program(BPF_PROG_TYPE_XDP, code, sizeof(code));
}

static int load_leaking_program(void) {
  const struct bpf_insn code[] = {
      {BPF_ALU | BPF_MOV | BPF_X, BPF_REG_0, BPF_REG_10},
      {BPF_JMP | BPF_EXIT},
  };
  return load_program(BPF_PROG_TYPE_XDP, code, sizeof(code));
}

static int filter_socket(void) {
  const struct bpf_insn code[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
  const int program = load_program(BPF_PROG_TYPE_SOCKET_FILTER, code, sizeof(code));
  if (program < 0) return -1;
  const int target = socket(AF_UNIX, SOCK_DGRAM, 0);
  return setsockopt(target, SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program));
}

// One integer type, and strings that are nearly all empty.
static int load_large_btf(void) {
  static struct {
    struct btf_header header;
    struct btf_type type;
    uint32_t bits;
    char strings[15 << 20];
  } blob;
  const uint32_t types = sizeof(blob.type) + sizeof(blob.bits);
  blob.header = (struct btf_header){BTF_MAGIC, BTF_VERSION, 0,     sizeof(blob.header),
                                    0,         types,       types, sizeof(blob.strings)};
  blob.type = (struct btf_type){.info = BTF_KIND_INT << 24, .size = 4};
  blob.bits = 32;
  union bpf_attr* attr = new_attr();
  attr->btf = (uintptr_t)&blob;
  attr->btf_size = sizeof(blob);
  return bpf(BPF_BTF_LOAD, attr);
}

static int put_in_devmap(const char* interface) {
  const int map = create_map(BPF_MAP_TYPE_DEVMAP, 1);
  return access_element(BPF_MAP_UPDATE_ELEM, map, 0, &(uint64_t){if_nametoindex(interface)}, 0);
}

static int attach(const char* interface) {
  counter = create_map(BPF_MAP_TYPE_ARRAY, 1);
  const int program = counter < 0 ? -1 : load_counting_program();
  if (program < 0) return -1;
  union bpf_attr* attr = new_attr();
  attr->link_create.prog_fd = program;
  attr->link_create.target_ifindex = if_nametoindex(interface);
  attr->link_create.attach_type = BPF_XDP;
  return bpf(BPF_LINK_CREATE, attr);
}

static int pin(const char* path) {
  union bpf_attr* attr = new_attr();
  attr->pathname = (uintptr_t)path;
  attr->bpf_fd = counter;
  return bpf(BPF_OBJ_PIN, attr);
}

static int count_ids(int get_next_id) {
  union bpf_attr* attr = new_attr();
  int count = 0;
  for (; bpf(get_next_id, attr) == 0; ++count) attr->start_id = attr->next_id;
  return errno == ENOENT ? count : -1;
}

static int open_map(int id) {
  union bpf_attr* attr = new_attr();
  attr->map_id = id;
  return bpf(BPF_MAP_GET_FD_BY_ID, attr);
}

static void ignore(int signal) { (void)signal; }

// An insertion that runs twice fails with EEXIST.
static int storm(void) {
  const int entries = 3000;
  const int map = create_map(BPF_MAP_TYPE_HASH, entries);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  int result = map;
  for (int key = 0; key < entries && result >= 0; ++key) {
    result = access_element(BPF_MAP_UPDATE_ELEM, map, key, &(uint64_t){0}, BPF_NOEXIST);
  }
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  return result;
}

static void report(int result) { puts(result < 0 ? strerror(errno) : "ok"); }

int main(void) {
  setlinebuf(stdout);
  puts("ready");
  char line[256];
  char argument[256];
  while (fgets(line, sizeof(line), stdin)) {
    uint64_t count = 0;
    int number = 0;
    if (sscanf(line, "attach %255s", argument) == 1) {
      report(attach(argument));
    } else if (sscanf(line, "pin %255s", argument) == 1) {
      report(pin(argument));
    } else if (sscanf(line, "map %d", &number) == 1) {
      report(create_map(BPF_MAP_TYPE_ARRAY, number));
    } else if (sscanf(line, "mapped %d", &number) == 1) {
      report(keep_only_mapping(number));
    } else if (strcmp(line, "unmap\n") == 0) {
      report(munmap(mapping, getpagesize()));
    } else if (sscanf(line, "open %d", &number) == 1) {
      report(open_map(number));
    } else if (strcmp(line, "list\n") == 0) {
      printf("%d\n", count_ids(BPF_MAP_GET_NEXT_ID));
    } else if (strcmp(line, "links\n") == 0) {
      printf("%d\n", count_ids(BPF_LINK_GET_NEXT_ID));
    } else if (sscanf(line, "redirect %d", &redirect_index) == 1) {
      report(0);
    } else if (sscanf(line, "devmap %255s", argument) == 1) {
      report(put_in_devmap(argument));
    } else if (strcmp(line, "leak\n") == 0) {
      report(load_leaking_program());
    } else if (strcmp(line, "filter\n") == 0) {
      report(filter_socket());
    } else if (strcmp(line, "btf\n") == 0) {
      report(load_large_btf());
    } else if (strcmp(line, "storm\n") == 0) {
      report(storm());
    } else if (access_element(BPF_MAP_LOOKUP_ELEM, counter, 0, &count, 0) < 0) {
      report(-1);
    } else {
      printf("%llu\n", (unsigned long long)count);
    }
  }
  return 0;
}
