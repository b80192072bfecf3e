#pragma once

#include "broker/attach/rules.hpp"
#include "broker/calls/refusals.hpp"
#include "broker/client/call.hpp"
#include "broker/common/gate.hpp"

namespace xb::broker {

// In any of the ABIs.
bool is_bpf_call(u32 arch, int number);

// Finds the handler of each trapped call.
class Dispatcher {
 public:
  Dispatcher(Gate& gate, Refusals& refusals) : gate_(gate), refusals_(refusals) {}

  // All are added before the first call. A second handler gets what the first leaves to the kernel.
  void add(const std::vector<Syscall>& syscalls);

  // Runs the handler, and sends its reply. It sets `has_begun` first, unless the broker is ending.
  void answer(Call& call, u32& has_begun);
  // The same for a call that an earlier broker may have carried out in part.
  void answer_interrupted(Call& call);

 private:
  [[nodiscard]] const Syscall* find(int number) const;
  [[nodiscard]] std::string_view name_of(const Call& call) const;
  [[nodiscard]] bool is_repeatable(const Call& call) const;
  Result<Reply> run_handler(Call& call) const;
  bool is_news(const Call& call);
  void send_outcome(const Call& call, Result<Reply> outcome);

  Gate& gate_;
  Refusals& refusals_;
  std::map<int, Syscall> syscalls_;
  std::atomic<bool> has_told_of_tokens_ = false;
};

}  // namespace xb::broker
