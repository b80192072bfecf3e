#pragma once

#include "broker/common/kernel_program.hpp"
#include "broker/ports/port.hpp"

namespace xb::broker {

// How the steering programs know when to fail open. The lifeline is an AF_XDP socket that only the
// dataplane holds, in a map from which the kernel removes it when it closes. So this works whatever
// else has died, and whoever holds the ports' own sockets.
class Lifeline {
 public:
  struct Record {
    static constexpr RecordType kType{"lifeline", 1};
    u32 id = 0;
    SharedFd socket_map;
    // An array of one u64: the CLOCK_MONOTONIC time from which frames pass if there is no socket,
    // or 0 if they never do.
    SharedFd open_from;
    XB_WIRE_FIELDS(id, socket_map, open_from)
  };

  explicit Lifeline(const PortSurroundings& around) : around_(around) {}

  Result<> restore();
  // If not, no steering program that exists may go on asking for it.
  [[nodiscard]] bool exists() const { return record_.open_from != nullptr; }

  // Kernel code that runs `pass` if frames should pass. It changes r0 to r5 and r7.
  Result<assembly::Code> when_failing_open(const assembly::Code& pass);

  void on_dataplane_connected() { is_held_ = false; }
  // Gives it to the dataplane, if that has yet to be done.
  Result<> tie();
  // Frames wait for the next dataplane, unless that is long in coming.
  void expect_handover();
  void forget();

 private:
  Result<> create_maps();
  Result<> open_from(std::chrono::nanoseconds time) const;

  PortSurroundings around_;
  Record record_;
  bool is_held_ = false;
};

}  // namespace xb::broker
