#include "dataplane/objects/reclaimer.hpp"

namespace xb::dataplane {

Reclaimer::~Reclaimer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Reclaimer::retire(std::shared_ptr<const void> object) {
  if (object == nullptr) return;
  const std::lock_guard lock(mutex_);
  retired_.push_back(std::move(object));
  if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
  woken_.notify_one();
}

void Reclaimer::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    woken_.wait(lock, [&] { return stopping_ || !retired_.empty(); });
    if (retired_.empty()) return;
    const auto batch = std::exchange(retired_, {});
    lock.unlock();
    slots_.synchronize();
  }
}

}  // namespace xb::dataplane
