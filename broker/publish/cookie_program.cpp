#include "broker/publish/cookie_program.hpp"

#include "broker/common/kernel_program.hpp"
#include "broker/verify/instructions.hpp"
#include "runtime/helpers/syn_cookies.hpp"

namespace xb::broker {

Result<SharedFd> cookie_program_for(std::span<const bpf_insn> instructions) {
  using namespace assembly;
  using Question = runtime::CookieQuestion;
  const auto is_called = [&](u32 helper) { return calls_helper(instructions, helper); };
  if (std::none_of(runtime::kCookieHelpers.begin(), runtime::kCookieHelpers.end(), is_called))
    return nullptr;
  // r6 points at the question, r7 names its helper, and r1 to r3 are the arguments.
  Code answer;
  for (const bpf_func_id helper : runtime::kCookieHelpers) {
    const Code ask = sequence({call(helper), store(BPF_DW, r6, offsetof(Question, answer), r0),
                               set(r0, XDP_PASS), return_r0()});
    answer = sequence({answer, set(r4, helper), unless(r7, BPF_JNE, r4, ask)});
  }
  // Linux 6.1 must see that the size is not zero.
  answer = sequence({set(r4, 1), unless(r3, BPF_JLT, r4, answer)});
  const Code read =
      sequence({load(BPF_W, r7, r6, offsetof(Question, helper)), copy(r1, r6),
                add(r1, offsetof(Question, ip)), copy(r2, r6), add(r2, offsetof(Question, tcp)),
                load(BPF_W, r3, r6, offsetof(Question, tcp_size)), set(r4, sizeof(Question::tcp)),
                unless(r3, BPF_JGT, r4, answer)});
  return assembly::load_into_kernel(
             BPF_PROG_TYPE_XDP, "xb_cookies",
             sequence({load(BPF_W, r6, r1, offsetof(xdp_md, data)),
                       load(BPF_W, r3, r1, offsetof(xdp_md, data_end)), copy(r4, r6),
                       add(r4, sizeof(Question)), unless(r4, BPF_JGT, r3, read), set(r0, XDP_DROP),
                       return_r0()}))
      .map(share);
}

}  // namespace xb::broker
