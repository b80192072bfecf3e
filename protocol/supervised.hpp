#pragma once

#include "base/channel.hpp"
#include "base/durable/fd_holder.hpp"
#include "base/shared_memory.hpp"
#include "protocol/reports.hpp"
#include "protocol/supervisor.hpp"
#include "runtime/maps/lock.hpp"

namespace xb::protocol {

// A child's side of being supervised: it shows its pulse, and shares map locks with the others.
class Supervised final : private runtime::LockPeers {
 public:
  // Before any other thread starts. The object must then outlive them all.
  Result<> enrol();

  [[nodiscard]] const Channel& channel() const { return channel_; }
  Result<> report(const Report& report) const { return channel_.send(report); }
  // Runs no destructor, since other threads still run.
  [[noreturn]] void give_up(const Error& error, int status) const;

 private:
  [[nodiscard]] bool is_alive(u32 name) const override;
  void on_waiting(u32 holder, u32 waited_ms) const override;
  void on_takeover() const override;

  Channel channel_{Fd(kSupervisorFd)};
  Mapping roster_;
};

// The lists of fds that follow a Welcome or a WindUp.
Result<HeldFds> receive_held_fds(const Channel& supervisor);
Result<> send_held_fds(const Channel& child, const HeldFds& fds);

}  // namespace xb::protocol
