#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "dataplane/cpu_slots.hpp"

namespace xb::dataplane {

// Frees objects after a grace period, on a thread of its own, so that a long-running program holds
// up nobody else.
class Reclaimer {
 public:
  explicit Reclaimer(CpuSlots& slots) : slots_(slots) {}
  ~Reclaimer();

  // Takes an object that no program which starts from now on can find. May be null.
  void retire(std::shared_ptr<const void> object);

 private:
  void run();

  CpuSlots& slots_;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<std::shared_ptr<const void>> retired_;
  bool stopping_ = false;
  // Started on first use, which is after the dataplane has dropped its privileges.
  std::thread thread_;
};

// A value that one thread replaces as a whole while the holders of CPU slots read it.
template <typename T>
class Published {
 public:
  // The acquire pairs with the store in replace().
  [[nodiscard]] const T& get() const { return *current_.load(std::memory_order_acquire); }

  void replace(T value, Reclaimer& reclaimer) {
    std::shared_ptr<const T> next = std::make_shared<const T>(std::move(value));
    current_ = next.get();
    reclaimer.retire(std::exchange(owner_, std::move(next)));
  }

 private:
  std::shared_ptr<const T> owner_ = std::make_shared<const T>();
  std::atomic<const T*> current_ = owner_.get();
};

}  // namespace xb::dataplane
