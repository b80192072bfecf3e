// Programs that move few bytes at a time within a small space, so that the accesses overlap in
// every way. A compiler that joins or splits them must change no result.
#include <algorithm>
#include <numeric>
#include <random>

#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

constexpr i16 kSpace = 32;
constexpr u32 kMostSkew = 7;
constexpr Register kFrame = r6, kSkewedFrame = r7, kValue = r8, kDigest = r9;
constexpr u8 kAccessSizes[] = {BPF_B, BPF_H, BPF_W, BPF_DW};

class ByteMover {
 public:
  explicit ByteMover(u64 seed) : random_(seed) {}

  Code program(int array) {
    Code code = {load(BPF_W, kFrame, r1, offsetof(xdp_md, data)),
                 load(BPF_W, r2, r1, offsetof(xdp_md, data_end)),
                 mov(r3, kFrame),
                 add(r3, 2 * kSpace),
                 skip_if(BPF_JLE, r3, r2, returning(0)),
                 load(BPF_B, r4, kFrame, 2 * kSpace - 1),
                 alu(BPF_AND, r4, kMostSkew),
                 mov(kSkewedFrame, kFrame),
                 add(kSkewedFrame, r4),
                 mov(r3, kSkewedFrame),
                 add(r3, kSpace),
                 skip_if(BPF_JLE, r3, r2, returning(0)),
                 load_map_value(kValue, array),
                 mov(kDigest, 0)};
    for (int count = 0; count < 12; ++count) {
      code += below(6) == 0 ? skip_if(BPF_JSET, kDigest, 4, statement()) : statement();
    }
    return {code, store(BPF_DW, kFrame, kSpace + 16, kDigest), returning(XDP_PASS)};
  }

  Bytes input(size_t size) {
    Bytes bytes(size);
    std::generate(bytes.begin(), bytes.end(), [&] { return static_cast<u8>(random_()); });
    return bytes;
  }

 private:
  struct Place {
    Register base;
    i16 offset;
  };

  u32 below(u32 limit) { return random_() % limit; }

  Place place(u32 size) {
    constexpr Register kBases[] = {kFrame, kFrame, kFrame, kSkewedFrame, kValue};
    return {kBases[below(std::size(kBases))], static_cast<i16>(below(kSpace - size + 1))};
  }

  std::vector<i16> shuffled(u32 count) {
    std::vector<i16> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (below(2) == 0) std::shuffle(order.begin(), order.end(), random_);
    return order;
  }

  Code statement() {
    switch (below(7)) {
      case 0:
        return fill();
      case 1:
        return scatter_word();
      case 2:
        return collect_word();
      case 3:
      case 4:
        return digest_word();
      default:
        return copy();
    }
  }

  // Up to six pieces wait in registers, perhaps while their source is overwritten.
  Code copy() {
    const u32 log_size = below(2), count = 2 + below(10), size = 1U << log_size;
    const Place from = place(count * size), to = place(count * size);
    const std::vector<i16> order = shuffled(count);
    Code code;
    for (u32 first = 0, held = 0; first < count; first += held) {
      held = std::min(1 + below(6), count - first);
      const auto offset = [&](const Place& start, u32 nth) {
        return static_cast<i16>(start.offset + order[first + nth] * size);
      };
      for (u32 nth = 0; nth < held; ++nth) {
        code += load(kAccessSizes[log_size], Register(nth), from.base, offset(from, nth));
      }
      if (below(4) == 0) code += fill();
      for (const i16 nth : shuffled(held)) {
        code += store(kAccessSizes[log_size], to.base, offset(to, nth), Register(nth));
      }
    }
    return code;
  }

  Code fill() {
    const u32 log_size = below(3), count = 1 + below(4), size = 1U << log_size;
    const Place to = place(count * size);
    Code code;
    for (const i16 nth : shuffled(count)) {
      code += store(kAccessSizes[log_size], to.base, static_cast<i16>(to.offset + nth * size),
                    static_cast<i32>(random_()));
    }
    return code;
  }

  // Mostly in the order of its bytes.
  i32 shift_for(i16 byte) { return below(12) == 0 ? static_cast<i32>(below(64)) : byte * 8; }

  Code scatter_word() {
    const Place from = place(8), to = place(8);
    Code code = below(2) == 0 ? load(BPF_DW, r0, from.base, from.offset) : mov(r0, kDigest);
    for (const i16 byte : shuffled(2 + below(7))) {
      code += {mov(r1, r0), alu(BPF_RSH, r1, shift_for(byte)),
               store(BPF_B, to.base, static_cast<i16>(to.offset + byte), r1)};
    }
    return code;
  }

  // And stores it in two halves.
  Code collect_word() {
    const Place from = place(8), to = place(8);
    Code code = mov(r0, 0);
    for (const i16 byte : shuffled(6 + below(3))) {
      code += {load(BPF_B, r1, from.base, static_cast<i16>(from.offset + byte)),
               alu(BPF_LSH, r1, shift_for(byte)), alu(BPF_OR, r0, r1)};
    }
    constexpr i32 kMasks[] = {-1, -1, -0x100, -0xf01};
    return {code, alu(BPF_AND, r0, kMasks[below(std::size(kMasks))]),
            store(BPF_W, to.base, to.offset, r0), alu(BPF_RSH, r0, 32),
            store(BPF_W, to.base, static_cast<i16>(to.offset + 4), r0)};
  }

  Code digest_word() {
    const u32 log_size = below(4);
    const Place from = place(1U << log_size);
    return {load(kAccessSizes[log_size], r0, from.base, from.offset), alu(BPF_MUL, kDigest, 31),
            add(kDigest, r0)};
  }

  std::mt19937_64 random_;
};

}  // namespace

TEST_CASE("overlapping copies of a few bytes do what they do in the kernel") {
  const u64 wanted = number_from_environment("COMPAT_RANDOM_PROGRAMS", 200);
  const Handle array = create_array({.value_size = kSpace, .max_entries = 1});
  Transcript transcript;
  for (u64 number = 0; number < wanted; ++number) {
    const std::string name = "program " + std::to_string(number);
    ByteMover mover(seed() + number);
    const Handle program = load_program(mover.program(array));
    INFO(name << program.log);
    REQUIRE_THAT(program, Succeeds());
    for (const u32 repeat : {1, 1, 1, 3}) {
      Bytes value = mover.input(kSpace);
      REQUIRE_THAT(update(array, 0, value), Succeeds());
      const Run run = test_run(program, {.data = mover.input(2 * kSpace), .repeat = repeat});
      REQUIRE(run.retval == XDP_PASS);
      REQUIRE_THAT(lookup(array, 0, value.data()), Succeeds());
      transcript.observe(name + ": packet", run.data);
      transcript.observe(name + ": value", value);
    }
  }
}

}  // namespace compat
