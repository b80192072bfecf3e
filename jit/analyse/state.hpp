#pragma once

#include <array>
#include <optional>
#include <vector>

#include "jit/decode/instruction.hpp"

namespace xb::jit {

// A set of the things that a register may hold.
using Regions = u16;

namespace region {
constexpr Regions kScalar = 1 << 0;
constexpr Regions kOwnStack = 1 << 1;
constexpr Regions kOuterStack = 1 << 2;  // A caller's frame.
constexpr Regions kContext = 1 << 3;
constexpr Regions kPacket = 1 << 4;
constexpr Regions kSharedValue = 1 << 5;    // Map memory that other CPUs use at the same time.
constexpr Regions kLocalValue = 1 << 6;     // A per-CPU value, or a reserved ring buffer record.
constexpr Regions kConstantValue = 1 << 7;  // Contents that the verifier took as constant.
constexpr Regions kMap = 1 << 8;
constexpr Regions kInnerMap = 1 << 9;
constexpr Regions kFunction = 1 << 10;

constexpr Regions kStack = kOwnStack | kOuterStack;
constexpr Regions kAnyValue = kSharedValue | kLocalValue | kConstantValue;
constexpr Regions kAnyMap = kMap | kInnerMap;
constexpr Regions kAnything = (1 << 11) - 1;
}  // namespace region

// Maps, by a bit for each index in the job. The kernel allows a program 64.
struct MapSet {
  u64 named = 0;
  u64 inside = 0;  // The maps of maps that it may have come out of.

  static std::optional<MapSet> only(u32 index) {
    return index < 64 ? std::optional(MapSet{.named = u64{1} << index}) : std::nullopt;
  }
  bool operator==(const MapSet&) const = default;
};

// What holds for a register or a stack slot on every path. The verifier has shown that no path
// dereferences a scalar, so where a fact is used as an address only its pointers count.
struct Fact {
  Regions regions = 0;          // Empty until something is written.
  std::optional<i32> constant;  // If it is a scalar: which.
  std::optional<i32> offset;    // If it points into the own stack: how far from r10.
  std::optional<MapSet> maps;   // If it is a map: which it may be.

  static Fact scalar() { return {.regions = region::kScalar}; }
  static Fact anything() { return {.regions = region::kAnything}; }

  [[nodiscard]] Regions pointers() const { return regions & ~region::kScalar; }
  [[nodiscard]] bool may_be(Regions some) const { return (regions & some) != 0; }
  // Whether it may be a pointer, and then only into `some`.
  [[nodiscard]] bool points_into(Regions some) const {
    return pointers() != 0 && (pointers() & ~some) == 0;
  }
  // The one place in the own frame that it can address.
  [[nodiscard]] std::optional<i32> exact_offset() const {
    return pointers() == region::kOwnStack ? offset : std::nullopt;
  }
  [[nodiscard]] std::optional<i32> exact_constant() const {
    return regions == region::kScalar ? constant : std::nullopt;
  }

  // Widens this fact to cover `other` too. Returns whether it changed.
  bool join(const Fact& other);
  bool operator==(const Fact&) const = default;
};

// The facts at one point of a function.
class State {
 public:
  std::array<Fact, kRegisterCount> registers;

  // The eight bytes at `offset` from r10.
  [[nodiscard]] Fact spilled(i32 offset) const;
  void spill(i32 offset, const Fact& fact);

  bool join(const State& other);

 private:
  struct Spill {
    i32 offset;
    Fact fact;
  };
  // Only the slots that may hold a pointer, which keeps the states of large programs small.
  std::vector<Spill> spills_;
};

}  // namespace xb::jit
