#include <linux/capability.h>
#include <sys/mman.h>

#include "compat-tests/maps/specs.hpp"

namespace compat {
namespace {

void spoil(MapSpec& spec, Dice& dice) {
  switch (dice.below(8)) {
    case 0:
      spec.key_size = dice.pick({0U, 1U, 4U, 5U, 8U, 260U, 261U, 513U, 4U << 20, ~0U});
      break;
    case 1:
      spec.value_size = dice.pick({0U, 1U, 4U, 8U, 12U, 32768U, 32769U, 1U << 31, ~0U});
      break;
    case 2:
      spec.max_entries = dice.pick({0U, 1U, 3U, 4096U, 6144U, 8192U, 8193U});
      break;
    case 3:
      spec.extra = dice.pick<u64>({1, 15, 16, u64{1} << 32});
      break;
    case 4:
      spec.name = dice.pick({"a.b_C9", "a-b", "a b", "fifteen_letters"});
      break;
    default:
      spec.flags ^= 1U << dice.below(19);
  }
}

void observe_creation(Transcript& transcript, const MapSpec& spec) {
  const Handle map = create_map(spec);
  transcript.observe(spec_text(spec), map);
  if (!map.ok()) return;
  auto info = info_of<bpf_map_info>(map);
  info.id = 0;
  transcript.observe("info", bytes_of(info));
}

}  // namespace

TEST_CASE("maps with random faults are created or refused as by Linux") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  Dice dice(0);
  const Handle inner = create_array();
  for (const u32 type : kSupportedTypes) {
    for (int round = 0; round < 60; ++round) {
      MapSpec spec = valid_spec(type, inner);
      for (u32 faults = 1 + dice.below(2); faults > 0; --faults) spoil(spec, dice);
      // What is too large for one machine is not for another.
      if (u64{spec.value_size} * spec.max_entries >> 24 != 0) spec.max_entries = 1;
      if (type == BPF_MAP_TYPE_CPUMAP) spec.max_entries = std::min(spec.max_entries, 8U);
      observe_creation(transcript, spec);
    }
  }
}

TEST_CASE("a cpumap has at most as many entries as the kernel was built for CPUs") {
  const u32 limit = std::stoul(shell("cat /sys/devices/system/cpu/kernel_max")) + 1;
  CHECK_THAT(create_map({.type = BPF_MAP_TYPE_CPUMAP, .max_entries = limit}), Succeeds());
  CHECK_THAT(create_map({.type = BPF_MAP_TYPE_CPUMAP, .max_entries = limit + 1}), FailsWith(E2BIG));
}

TEST_CASE("each map type needs the capabilities that Linux asks for") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const Handle inner = create_array();
  const auto create_each = [&] {
    for (const u32 type : kSupportedTypes) {
      MapSpec spec = valid_spec(type, inner);
      observe_creation(transcript, spec);
      spec.flags |= BPF_F_ZERO_SEED;
      observe_creation(transcript, spec);
    }
  };
  with_capabilities({}, create_each);
  with_capabilities({CAP_BPF}, create_each);
  with_capabilities({CAP_NET_ADMIN}, create_each);
  with_capabilities({CAP_BPF, CAP_NET_ADMIN}, create_each);
  with_capabilities({CAP_SYS_ADMIN}, create_each);
}

TEST_CASE("unknown types and impossible sizes are refused") {
  CHECK_THAT(create_map({.type = BPF_MAP_TYPE_UNSPEC}), FailsWith(EINVAL));
  CHECK_THAT(create_map({.type = 1000}), FailsWith(EINVAL));
  CHECK_THAT(create_hash({.max_entries = ~0U}), FailsWith(E2BIG));
  CHECK_THAT(create_array({.value_size = 1U << 20, .max_entries = 1U << 30}), FailsWith(ENOMEM));
}

TEST_CASE("maps for other kinds of program can be created, by the kernel's rules") {
  CHECK_THAT(create_map({.type = BPF_MAP_TYPE_CGROUP_ARRAY}), Succeeds());
  CHECK_THAT(create_map({.type = BPF_MAP_TYPE_CGROUP_ARRAY, .value_size = 8}), FailsWith(EINVAL));
  CHECK_THAT(create_map({.type = BPF_MAP_TYPE_STACK_TRACE, .value_size = 64}), Succeeds());
}

TEST_CASE("an fd's access and freezing limit what a client may do") {
  u32 value = 0;
  const Handle read_only = create_hash({.flags = BPF_F_RDONLY});
  CHECK_THAT(update(read_only, 1, 1), FailsWith(EPERM));
  if (behaves_as_at_least(6, 5)) CHECK_THAT(freeze(read_only), FailsWith(EPERM));
  CHECK_THAT(lookup(read_only, 1, &value), FailsWith(ENOENT));

  const Handle write_only = create_hash({.flags = BPF_F_WRONLY});
  CHECK_THAT(update(write_only, 1, 1), Succeeds());
  CHECK_THAT(lookup(write_only, 1, &value), FailsWith(EPERM));
  CHECK_THAT(next_key(write_only, nullptr, &value), FailsWith(EPERM));
  CHECK_THAT(lookup_and_delete(write_only, 1, &value), FailsWith(EPERM));

  const Handle map = create_hash();
  REQUIRE_THAT(update(map, 1, 10), Succeeds());
  REQUIRE_THAT(freeze(map), Succeeds());
  CHECK_THAT(freeze(map), FailsWith(behaves_as_at_least(6, 5) ? EPERM : EBUSY));
  CHECK_THAT(update(map, 1, 11), FailsWith(EPERM));
  CHECK_THAT(erase(map, 1), FailsWith(EPERM));
  CHECK(value_at(map, 1) == 10);
}

TEST_CASE("an array cannot be frozen while it is mapped for writing") {
  const Handle map = create_array({.value_size = 12, .flags = BPF_F_MMAPABLE});
  void* memory = ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
  REQUIRE(memory != MAP_FAILED);
  static_cast<u32*>(memory)[4] = 7;
  CHECK(value_at<std::array<u32, 3>>(map, 1)[0] == 7);
  CHECK_THAT(freeze(map), FailsWith(EBUSY));
  ::munmap(memory, 4096);
  CHECK_THAT(freeze(map), Succeeds());
}

}  // namespace compat
