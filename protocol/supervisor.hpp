#pragma once

#include <sys/types.h>

#include "base/log.hpp"
#include "base/wire.hpp"
#include "protocol/policy.hpp"
#include "protocol/signing.hpp"

// What the supervisor tells the processes that it starts.
namespace xb::protocol {

// Each finds its channel to the supervisor at this fd, and exits when that closes.
constexpr int kSupervisorFd = 3;

// The exit status of a child that cannot work with the settings. At first start it ends `serve`.
constexpr int kExitBadSettings = 78;

// The first message after the build's.
struct Enrolment {
  SharedFd pulse;
  SharedFd roster;
  u32 name = 0;  // On the roster.
  XB_WIRE_FIELDS(pulse, roster, name)
};

// A DPDK device, and the name of the interface that stands for it in the kernel.
struct DpdkPortSetting {
  std::string name;
  std::string device;
  XB_WIRE_FIELDS(name, device)
};

// All that `serve` takes. The dataplane gets it after its Enrolment.
struct Settings {
  std::string directory;
  std::vector<u32> cpus;  // One pinned worker on each; none means one worker, unpinned.
  std::vector<DpdkPortSetting> ports;
  std::vector<std::string> eal_arguments;
  bool always_spin = false;      // Workers never back off when idle.
  bool fail_open = false;        // While no dataplane runs, frames pass instead of being dropped.
  bool kernel_fallback = false;  // XDP programs that the dataplane cannot run go to the kernel.
  std::optional<log::Level> log_level;
  Policy policy;
  Signing signing;
  XB_WIRE_FIELDS(directory, cpus, ports, eal_arguments, always_spin, fail_open, kernel_fallback,
                 log_level, policy, signing)
};

// After a reload the supervisor tells the broker this, and the broker tells the dataplane.
struct SetLogLevel {
  log::Level level = log::Level::info;
};

// The broker tells the dataplane this once no other dataplane runs programs.
struct StartTimers {};

// Sent to the broker and to the dataplane whenever either has started: a new channel between them.
struct PeerStarted {
  pid_t pid = 0;
  SharedFd channel;
  XB_WIRE_FIELDS(pid, channel)
};

// What `status` shows while no broker can start.
struct Outage {
  std::string directory;
  std::string problem;
  pid_t dataplane = 0;
};

}  // namespace xb::protocol
