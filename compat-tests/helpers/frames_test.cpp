#include "compat-tests/helpers/probe.hpp"

namespace compat {
namespace {

constexpr i64 kLinearRoom = 3520;

}  // namespace

TEST_CASE("adjust_head stays between the reserved headroom and the last Ethernet header") {
  Transcript transcript;
  Probe probe("frames", "adjust_head");
  CHECK(probe.run({-216}).results[1] == 64 + 216);
  CHECK(probe.run({-217}).results[0] == -EINVAL);
  for (const RunSpec& frame : {frame_of(14), frame_of(64), frame_of(100, 32), frame_of(9000)}) {
    for (const i64 delta : std::vector<i64>{kIntMin, -257, -217, -216, -185, -184, -20, -1, 0, 1,
                                            50, 51, 54, 55, 3506, 3507, kIntMax, 1L << 32}) {
      probe.compare(transcript, {delta}, frame);
    }
  }
}

TEST_CASE("adjust_tail grows with zeros and shrinks across fragments") {
  COMPARE_WITH_LINUX(6, 18);
  Transcript transcript;
  Probe probe("frames", "adjust_tail");
  CHECK(probe.run({kLinearRoom - 64}).results[1] == kLinearRoom);
  CHECK(probe.run({kLinearRoom - 63}).results[0] == -EINVAL);
  for (const u32 size : {14, 64, 3520, 3521, 7616, 9000}) {
    const i64 all = size;
    for (const i64 delta :
         std::vector<i64>{kIntMin + 1, 13 - all, 14 - all, -5481, -5480, -1385, -1384, -1, 0, 1,
                          2712, 2713, 3456, 3457, 4095, kIntMax}) {
      probe.compare(transcript, {delta, 0}, frame_of(size));
    }
    probe.compare(transcript, {30, -30}, frame_of(size));
  }
}

TEST_CASE("load_bytes and store_bytes reach every fragment and no further") {
  Transcript transcript;
  const std::vector<i64> offsets = {0,    1,    56,   57,   63,   64,     3000,    3516, 3519,
                                    3520, 7610, 7616, 8992, 8993, 0xffff, 0x10000, -1};
  for (const char* name : {"load_bytes", "store_bytes", "increment_word"}) {
    Probe probe("frames", name);
    CHECK(probe.run({64, 1}).results[0] == -EINVAL);
    CHECK(probe.run({0x10000, 1}).results[0] == -EFAULT);
    for (const u32 size : {64, 9000}) {
      for (const i64 offset : offsets) {
        for (const i64 count : {1, 8, 1024})
          probe.compare(transcript, {offset, count}, frame_of(size));
      }
    }
  }
}

TEST_CASE("pull_data moves bytes from the fragments into the linear part") {
  SKIP_BEFORE_LINUX(6, 18, "bpf_xdp_pull_data");
  Transcript transcript;
  Probe probe("frames", "pull_data");
  for (const u32 metadata : {0, 32}) {
    for (const u32 linear : {64, 3500}) {
      for (const u32 size : {3600, 9000}) {
        const RunSpec frame{.data = noise(size),
                            .context = to_bytes(xdp_md{.data = metadata, .data_end = linear})};
        for (const i64 length : {0, 64, 65, 3520, 3521, 3568, 3600, 3601, 3704, 3705, 3736, 3737}) {
          probe.compare(transcript, {length}, frame);
        }
      }
    }
  }
}

TEST_CASE("csum_diff gives the kernel's sum, down to which zero") {
  COMPARE_WITH_LINUX(6, 13);
  Transcript transcript;
  Probe any("frames", "csum_diff");
  Probe known("frames", "csum_of_known_sizes");
  for (const Bytes& bytes : {noise(TEXT_SIZE), Bytes(TEXT_SIZE, 0), Bytes(TEXT_SIZE, 0xff)}) {
    any.first = known.first = bytes;
    if (bytes[0] == bytes[1]) any.second = known.second = bytes;
    for (const i64 sum : {0L, 0xffffL, 0x12345678L, 0xffffffffL}) {
      known.compare(transcript, {sum});
      for (const i64 size : {0, 1, 2, 3, 4, 20, 63, 64, 127, 513, 1016}) {
        any.compare(transcript, {0, size, sum, size % 8});
        any.compare(transcript, {size, 0, sum, 0});
        any.compare(transcript, {size, 1016 - size, sum, 1});
      }
    }
  }
}

TEST_CASE("redirect takes no flags") {
  Probe probe("frames", "redirect");
  probe.run({12345, 0});
  CHECK(probe.last_run().retval == XDP_REDIRECT);
  probe.run({1, BPF_F_INGRESS});
  CHECK(probe.last_run().retval == XDP_ABORTED);
}

TEST_CASE("redirect_map falls back on the verdict in its flags") {
  const VethPair veth;
  Transcript transcript;
  for (const std::string map : {"devmap", "devmap_hash", "cpumap", "xskmap"}) {
    Probe probe("frames", "via_" + map);
    const u32 entry = map == "cpumap" ? 64 : veth.ifindex();
    if (map != "xskmap") REQUIRE_THAT(update(probe.object().map(map), 0, entry), Succeeds());
    for (const i64 key : {0L, 1L, 2L, -1L, 1L << 32}) {
      for (const i64 flags : {0L, 1L, 2L, 3L, 4L, 8L, 10L, 16L, 24L, 32L, 1L << 32}) {
        probe.compare(transcript, {key, flags});
      }
    }
  }
}

}  // namespace compat
