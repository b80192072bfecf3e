#pragma once

#include "protocol/supervised.hpp"
#include "protocol/supervision.hpp"

namespace xb::broker {

// What a broker gets from the supervisor when it starts.
struct Inheritance : supervision::Welcome {
  HeldFds held_fds;
};

// The broker's channel to the supervisor, which holds fds for its successor. No call waits for an
// answer.
class SupervisorLink final : public FdHolder {
 public:
  Result<Inheritance> connect() {
    TRY(supervised_.enrol());
    const Channel& channel = supervised_.channel();
    auto welcome = TRY(channel.receive<supervision::Welcome>());
    auto held_fds = TRY(protocol::receive_held_fds(channel));
    return Inheritance{std::move(welcome), std::move(held_fds)};
  }

  Result<> hold(const std::string& name, SharedFd fd) override {
    return report(protocol::HeldFd{name, std::move(fd)});
  }
  // What it misses, the next broker releases.
  void release(const std::string& name) override { (void)report(protocol::HeldFd{name}); }
  Result<> report(const protocol::Report& report) const { return supervised_.report(report); }
  // No destructor may run: objects would leave the vault, and threads still use the parts.
  [[noreturn]] void give_up(const Error& error) const { supervised_.give_up(error, EXIT_FAILURE); }

 private:
  protocol::Supervised supervised_;
};

}  // namespace xb::broker
