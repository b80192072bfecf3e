#pragma once

#include "broker/client/call.hpp"
#include "broker/handles/handles.hpp"
#include "broker/kernel/sharing.hpp"

namespace xb::broker {

// Lets a client's own call run in the kernel, where it has its own rights and no others. First it
// puts the kernel's file in the place of each fd of ours that the call names.
class Gateway {
 public:
  Gateway(Handles& handles, Sharing& sharing, bool takes_xdp);

  // Fails unless the caller could call the kernel's bpf() without us.
  [[nodiscard]] Result<> check_caller(const Call& call) const;
  // Whether XDP programs that the dataplane cannot run go to the kernel.
  [[nodiscard]] bool takes_xdp() const { return takes_xdp_; }

  // The program starts. Any other fd is left as it is, for the kernel to judge.
  Result<> hand_over_program(Call& call, u32 fd) const;
  // For a map that has moved to the kernel.
  Result<> hand_over_map(Call& call, u32 fd) const;
  // For bpf() itself, after handing over these programs.
  Result<Reply> pass(Call& call, std::initializer_list<u32> program_fds = {}) const;

  // Our copy of a client's fd, if that is for an object of the kernel's which we do not know.
  [[nodiscard]] SharedFd foreign_object(const Client& client, u32 fd) const;

 private:
  Handles& handles_;
  Sharing& sharing_;
  bool takes_xdp_;
  Result<> has_kernel_;
};

// The fd in the field that says where a tcx or cgroup program goes, or none if it holds another
// thing.
inline u32 relative_program(u32 flags, u32 relative) {
  constexpr u32 kBeforeOrAfter = 3U << 3;
  constexpr u32 kById = 1U << 5;
  return (flags & kBeforeOrAfter) != 0 && (flags & (kById | abi::kFlagLink)) == 0 ? relative : ~0U;
}

}  // namespace xb::broker
