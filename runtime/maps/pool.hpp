#pragma once

#include "runtime/maps/shared.hpp"

namespace xb::runtime {

// Hands out the numbers from `first` to `end`: those given back, and then fresh ones in order, so
// that memory is touched only as it is needed. Its state is one word and so changes atomically.
// The caller holds a lock. `Link` gives the u32 in which a free item names the next.
template <typename Link>
class Pool {
 public:
  Pool(u64& state, u32 first, u32 end, Link link)
      : state_(state), first_(first), end_(end), link_(link) {}

  [[nodiscard]] u32 taken() const { return load(state_) >> 32; }

  // What `take` would hand out, or 0 if nothing is left.
  [[nodiscard]] u32 next() const {
    if (taken() >= end_ - first_) return 0;
    const u32 item = free_head() != 0 ? free_head() : first_ + taken();
    return item < end_ ? item : 0;
  }

  // How many numbers it has handed out at some time. They are the first ones.
  [[nodiscard]] u32 ever_taken() const {
    const u32 most = end_ - first_;
    u32 count = taken() < most ? taken() : most;
    for (u32 item = free_head(); item != 0 && count < most; item = load(link_(item))) ++count;
    return count;
  }

  void take() { set(taken() + 1, free_head() != 0 ? load(link_(free_head())) : 0); }

  void give_back(u32 item) {
    store(link_(item), free_head());
    set(taken() - 1, item);
  }

 private:
  [[nodiscard]] u32 free_head() const { return static_cast<u32>(load(state_)); }
  void set(u32 taken, u32 free_head) { store(state_, u64{taken} << 32 | free_head); }

  u64& state_;
  u32 first_;
  u32 end_;
  Link link_;
};

}  // namespace xb::runtime
