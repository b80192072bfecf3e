#include "compat-tests/helpers/probe.hpp"

namespace compat {

TEST_CASE("a dynptr to memory checks every range and flag") {
  COMPARE_WITH_LINUX(6, 19);
  Transcript transcript;
  Probe probe("dynptrs", "memory");
  CHECK(probe.run({92, 8}).results[1] == 0);
  CHECK(probe.run({93, 8}).results[1] == -E2BIG);
  for (const i64 offset : {0L, 92L, 93L, 100L, 101L, -1L, 1L << 32}) {
    for (const i64 size : {0, 8, 100, 101}) probe.compare(transcript, {offset, size, 0, 0});
    probe.compare(transcript, {offset, 8, 1, 0});
    probe.compare(transcript, {offset, 8, 0, 1});
  }
}

TEST_CASE("a dynptr to a frame slices in place where it can, and copies across fragments") {
  SKIP_BEFORE_LINUX(6, 4, "dynptrs to packets");
  COMPARE_WITH_LINUX(6, 19);
  Transcript transcript;
  Probe probe("dynptrs", "packet");
  for (const u32 length : {64, 9000, 70'000}) {
    const RunSpec frame{.data = noise(length)};
    for (const i64 offset : {0, 56, 57, 3512, 3513, 3520, 7612, 8992, 8993, 65535, 65536, -1}) {
      for (const i64 size : {0, 8, 256}) probe.compare(transcript, {offset, size, 0, 0}, frame);
    }
    probe.compare(transcript, {0, 8, 1, 0}, frame);
    probe.compare(transcript, {0, 8, 0, 1}, frame);
  }
}

TEST_CASE("a dynptr's clone narrows on its own") {
  SKIP_BEFORE_LINUX(6, 5, "bpf_dynptr_clone");
  COMPARE_WITH_LINUX(6, 19);
  Transcript transcript;
  Probe probe("dynptrs", "narrow");
  CHECK(probe.run({10, 30}).results[2] == 20);
  for (const i64 start : {0L, 10L, 64L, 65L, 1L << 32}) {
    for (const i64 end : {0L, 14L, 15L, 64L, 65L, (1L << 32) + 20}) {
      probe.compare(transcript, {start, end, 0}, {.data = noise(64)});
    }
  }
  probe.compare(transcript, {0, 0, 1});
}

TEST_CASE("dynptrs copy and fill across fragments") {
  SKIP_BEFORE_LINUX(6, 17, "bpf_dynptr_memset");
  COMPARE_WITH_LINUX(6, 19);
  Transcript transcript;
  Probe probe("dynptrs", "copy_and_fill");
  for (const i64 from : {0, 3400, 8500}) {
    for (const i64 to : {4, 3500, 7500}) {
      for (const i64 size : {0, 16, 600, 2000}) {
        probe.compare(transcript, {from, to, size}, {.data = noise(9000)});
      }
    }
  }
}

}  // namespace compat
