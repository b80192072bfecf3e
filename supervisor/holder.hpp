#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include "supervisor/service_manager.hpp"

namespace xb::supervisor {

// Holds the fds that must outlive the broker, with a copy of each in systemd's fd store. For any
// thread.
class Holder final : public FdHolder {
 public:
  explicit Holder(const ServiceManager& manager) : manager_(manager) {}
  ~Holder() override;

  // First. The manager has these already, and so gets each new one at once.
  void inherit(HeldFds fds) {
    is_storing_ = !fds.empty();
    fds_ = std::move(fds);
  }

  Result<> hold(const std::string& name, SharedFd fd) override;
  void release(const std::string& name) override;
  void release_all();

  // Null if there is none.
  [[nodiscard]] SharedFd find(const std::string& name) const;
  [[nodiscard]] HeldFds all(std::string_view prefix = "") const;

  // A very first start that fails leaves the manager no fds: it gets them from this call on.
  void begin_storing();

 private:
  void close_in_background(SharedFd fd);
  void close_queued();

  const ServiceManager& manager_;
  mutable std::mutex mutex_;
  HeldFds fds_;
  bool is_storing_ = false;
  std::set<std::string> not_stored_;
  std::vector<SharedFd> to_close_;
  u32 closing_threads_ = 0;
  std::condition_variable closed_;
};

}  // namespace xb::supervisor
