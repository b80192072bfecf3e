#include "supervisor/holder.hpp"

#include "base/process/threads.hpp"

namespace xb::supervisor {

Holder::~Holder() {
  std::unique_lock lock(mutex_);
  for (auto& [name, fd] : fds_) close_in_background(std::move(fd));
  closed_.wait(lock, [this] { return closing_threads_ == 0; });
}

Result<> Holder::hold(const std::string& name, SharedFd fd) {
  release(name);
  const std::lock_guard lock(mutex_);
  if (is_storing_) {
    manager_.store(name, fd->get());
  } else {
    not_stored_.insert(name);
  }
  fds_[name] = std::move(fd);
  return {};
}

void Holder::release(const std::string& name) {
  const std::lock_guard lock(mutex_);
  auto held = fds_.extract(name);
  if (!held) return;
  if (not_stored_.erase(name) == 0) manager_.remove(name);
  close_in_background(std::move(held.mapped()));
}

void Holder::release_all() {
  HeldFds held = all();
  for (auto& [name, fd] : held) {
    fd.reset();
    release(name);
  }
}

SharedFd Holder::find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = fds_.find(name);
  return found != fds_.end() ? found->second : nullptr;
}

HeldFds Holder::all(std::string_view prefix) const {
  const std::lock_guard lock(mutex_);
  HeldFds matching = fds_;
  std::erase_if(matching, [&](const auto& held) { return !held.first.starts_with(prefix); });
  return matching;
}

void Holder::begin_storing() {
  const std::lock_guard lock(mutex_);
  is_storing_ = true;
  for (const std::string& name : std::exchange(not_stored_, {}))
    manager_.store(name, fds_.at(name)->get());
}

// The last close of an AF_XDP or packet socket waits for a grace period, which threads can share.
void Holder::close_in_background(SharedFd fd) {
  constexpr u32 kMaxThreads = 64;
  to_close_.push_back(std::move(fd));
  if (closing_threads_ < kMaxThreads && start_thread([this] { close_queued(); }))
    ++closing_threads_;
  if (closing_threads_ == 0) to_close_.clear();
}

void Holder::close_queued() {
  std::unique_lock lock(mutex_);
  while (!to_close_.empty()) {
    SharedFd last = std::move(to_close_.back());
    to_close_.pop_back();
    lock.unlock();
    last.reset();
    lock.lock();
  }
  --closing_threads_;
  closed_.notify_all();
}

}  // namespace xb::supervisor
