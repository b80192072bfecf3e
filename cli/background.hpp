#pragma once

#include "base/channel.hpp"
#include "base/process/process.hpp"
#include "supervisor/directory.hpp"
#include "supervisor/supervisor.hpp"

// The brokers that `run` starts. They log to their directory, and keep none of the caller's fds.
namespace xb::cli {

// supervisor::supervise(), with the parts of the broker that it needs. `serve` uses it too.
Result<> supervise(supervisor::Supervision supervision);

// The hidden subcommand that they run, and its flag for a private one.
constexpr const char* kBackgroundSubcommand = "serve-in-background";
constexpr const char* kPrivateFlag = "--private";
Result<> serve_in_background(bool is_private);

// Returns once it serves. It is no child of the caller. EADDRINUSE if another was quicker.
Result<> start_shared_broker(const supervisor::Directory& directory);

// A broker in a new directory inside $XDP_BROKER_DIR, which ends with this object or this process.
class PrivateBroker {
 public:
  // Points $XDP_BROKER_DIR at the new directory.
  static Result<PrivateBroker> start();

  // Returns once the interfaces are restored and its processes have ended.
  void stop();

 private:
  Channel lifeline_;
  Process supervisor_;
};

}  // namespace xb::cli
