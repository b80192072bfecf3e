// Its BTF is the seed of the btf target. It has no variables, because the kernel refuses a data
// section until a loader has filled in its size, and so the BTF of every example.

#include <linux/version.h>

#include <linux/bpf.h>

enum colour { red, green };
typedef const volatile __u32 word;

struct locked {
  word count;
  struct bpf_spin_lock lock;
  enum colour colour : 2;
};

struct timed {
  __u64 counts[2];
  struct bpf_timer timer;
};

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
struct bpf_wq {
  __u64 opaque[2];
};
#endif

struct nested {
  struct locked inner[1];
  struct bpf_wq work;
  struct timed __attribute__((btf_type_tag("kptr"))) * pointer;
  union {
    __u8 bytes[4];
    float real;
  };
};

struct prefix {
  __u32 length;
  __u32 address;
};

int use(struct locked* locked, struct timed* timed, struct nested* nested, struct prefix* prefix) {
  return 0;
}
