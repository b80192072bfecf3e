#pragma once

#include <bit>

#include "runtime/burst.hpp"

namespace xb::dataplane {

using runtime::FrameSet;

constexpr FrameSet only(u32 index) { return FrameSet{1} << index; }
constexpr u32 size_of(FrameSet frames) { return std::popcount(frames); }

// The indexes in a set, from the lowest on. It is its own iterator.
class Each {
 public:
  constexpr explicit Each(FrameSet frames) : left_(frames) {}

  [[nodiscard]] constexpr Each begin() const { return *this; }
  static constexpr Each end() { return Each(0); }
  constexpr u32 operator*() const { return __builtin_ctzll(left_); }
  constexpr void operator++() { left_ &= left_ - 1; }
  constexpr bool operator==(const Each&) const = default;

 private:
  FrameSet left_;
};

}  // namespace xb::dataplane
