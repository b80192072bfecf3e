#pragma once

#include <functional>
#include <set>

#include "broker/common/locks.hpp"

namespace xb::broker {

// A queue for each key. Unlike a lock, a turn may last across something slow, such as an access to
// a client's memory: that delays only those who want the same socket, process or tenant.
template <typename Key = u64>
class Turns {
 public:
  // A turn lasts as long as any copy of this.
  using Turn = std::shared_ptr<void>;

  // Null if it is another's.
  Turn try_take(const Key& key) {
    const std::lock_guard lock(mutex_);
    return taken_.insert(key).second ? turn_of(key) : nullptr;
  }

  Turn take(
      const Key& key, const std::function<void()>& before_waiting = [] {}) {
    if (Turn turn = try_take(key)) return turn;
    before_waiting();
    std::unique_lock lock(mutex_);
    released_.wait(lock, [&] { return taken_.insert(key).second; });
    return turn_of(key);
  }

 private:
  Turn turn_of(const Key& key) {
    return Turn(this, [key](Turns* turns) {
      const std::lock_guard lock(turns->mutex_);
      turns->taken_.erase(key);
      turns->released_.notify_all();
    });
  }

  Mutex mutex_{Rank::table};
  std::condition_variable_any released_;
  std::set<Key> taken_;
};

}  // namespace xb::broker
