#include <numeric>

#include "base/shared_memory.hpp"
#include "base/versions/catch.hpp"
#include "runtime/helpers/frame_access.hpp"
#include "runtime/helpers/helpers.hpp"

// Some hosts refuse programs that call these, so no compatibility test can rely on them.
namespace xb::runtime {
namespace {

// 100 linear bytes and a fragment of 50, which count up from 0.
struct CountingFrame {
  CountingFrame() {
    const auto start = static_cast<u32>(reinterpret_cast<std::uintptr_t>(memory.data()));
    const u32 data = start + kXdpHeadroom;
    fragment = {.data = start + 2048, .size = 50, .capacity = 100};
    frame = {.md = {.data = data, .data_end = data + 100, .data_meta = data},
             .buffer_start = start,
             .data_limit = start + 1024,
             .fragment_count = 1,
             .fragments = &fragment};
    std::iota(frame_pointer(data), frame_pointer(data + 100), 0);
    std::iota(frame_pointer(fragment.data), frame_pointer(fragment.data + 50), 100);
  }

  [[nodiscard]] u32 metadata_size() const { return frame.md.data - frame.md.data_meta; }

  Mapping memory = *Mapping::anonymous(kPageSize, PROT_READ | PROT_WRITE, MAP_32BIT);
  Fragment fragment;
  XdpFrame frame;
};

}  // namespace

TEST_CASE_METHOD(CountingFrame, "adjust_meta takes whole words from the headroom") {
  CHECK(xb_xdp_adjust_meta(nullptr, &frame, 4) == -EINVAL);
  CHECK(xb_xdp_adjust_meta(nullptr, &frame, -3) == -EACCES);
  CHECK(xb_xdp_adjust_meta(nullptr, &frame, -220) == -EINVAL);
  CHECK(xb_xdp_adjust_meta(nullptr, &frame, INT32_MIN) == -EINVAL);
  CHECK(metadata_size() == 0);
  CHECK(xb_xdp_adjust_meta(nullptr, &frame, -216) == 0);
  CHECK(xb_xdp_adjust_meta(nullptr, &frame, 200) == 0);
  CHECK(metadata_size() == 16);
  CHECK(frame_length(frame) == 150);
}

TEST_CASE_METHOD(CountingFrame, "metadata is shorter than 256 bytes, whatever room there is") {
  REQUIRE(xb_xdp_adjust_head(nullptr, &frame, 80) == 0);
  CHECK(xb_xdp_adjust_meta(nullptr, &frame, -256) == -EACCES);
  CHECK(xb_xdp_adjust_meta(nullptr, &frame, -252) == 0);
}

TEST_CASE_METHOD(CountingFrame, "adjust_head carries the metadata along") {
  REQUIRE(xb_xdp_adjust_meta(nullptr, &frame, -8) == 0);
  std::memcpy(frame_pointer(frame.md.data_meta), "metadata", 8);
  CHECK(xb_xdp_adjust_head(nullptr, &frame, -209) == -EINVAL);
  REQUIRE(xb_xdp_adjust_head(nullptr, &frame, -3) == 0);
  CHECK(metadata_size() == 8);
  CHECK(std::memcmp(frame_pointer(frame.md.data_meta), "metadata", 8) == 0);
}

TEST_CASE_METHOD(CountingFrame, "a writable slice lies in the frame unless it spans two pieces") {
  Dynptr pointer;
  REQUIRE(xb_dynptr_from_xdp(nullptr, &frame, 0, &pointer) == 0);
  std::array<u8, 4> buffer{};
  const auto slice = [&](u64 offset, void* into) {
    return xb_dynptr_slice_rdwr(nullptr, &pointer, offset, into, buffer.size());
  };
  CHECK(slice(96, buffer.data()) == frame_pointer(frame.md.data + 96));
  CHECK(slice(100, buffer.data()) == frame_pointer(fragment.data));
  CHECK(slice(147, buffer.data()) == nullptr);
  CHECK(slice(98, nullptr) == nullptr);
  CHECK(slice(98, buffer.data()) == buffer.data());
  CHECK(buffer == std::array<u8, 4>{98, 99, 100, 101});

  pointer.read_only = 1;
  CHECK(slice(0, buffer.data()) == nullptr);
}

}  // namespace xb::runtime
