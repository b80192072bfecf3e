#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "broker/calls/call.hpp"

namespace xb::broker {

// A lock for each key. Unlike a mutex, one may be held across an access to a client's memory: a
// client that stalls then delays only the calls that want the same socket or process.
class Turns {
 public:
  class Turn {
   public:
    Turn(Turns& turns, u64 key, const Call& call) : turns_(turns), key_(key) {
      std::unique_lock lock(turns_.mutex_);
      if (turns_.taken_.insert(key_).second) return;
      lock.unlock();
      call.let_others_run();
      lock.lock();
      turns_.released_.wait(lock, [&] { return turns_.taken_.insert(key_).second; });
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() {
      const std::lock_guard lock(turns_.mutex_);
      turns_.taken_.erase(key_);
      turns_.released_.notify_all();
    }

   private:
    Turns& turns_;
    u64 key_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<u64> taken_;
};

}  // namespace xb::broker
