#pragma once

#include <optional>

#include "broker/bpf/request.hpp"
#include "broker/network/interface.hpp"
#include "protocol/test_run.hpp"

namespace xb::broker {

class Program;

// The caller's side of one test run: what it passed in, and where the results go. The checks are
// the kernel's, in the kernel's order.
class TestArguments {
 public:
  static constexpr u32 kLoopbackIndex = 1;

  explicit TestArguments(Request& request) : request_(request) {}

  [[nodiscard]] const auto& attr() const { return request_.attr.classic.test; }

  // Nothing if the caller gave a context neither in nor out.
  template <typename Context>
  Result<std::optional<Context>> read_context() const {
    if (attr().ctx_in == 0 && attr().ctx_out == 0) return std::nullopt;
    Context context{};
    TRY(read_context_into(writable_bytes_of(context)));
    return context;
  }

  // ENOMEM if what follows the linear part takes too many fragments.
  [[nodiscard]] Result<Bytes> read_frame(u32 linear_size) const;
  // In the caller's network namespace; ENODEV if there is none.
  [[nodiscard]] Result<Interface> interface(u32 index) const;

  // Runs the job, and writes back the frame, the return value and the duration.
  Result<protocol::TestContext> run(const Program& program, u32 ifindex, protocol::TestJob job);
  [[nodiscard]] Result<> write_context(ByteView context);

 private:
  [[nodiscard]] Result<> read_context_into(ByteSpan context) const;
  Result<> write_outcome(const protocol::TestOutcome& outcome);

  Request& request_;
};

Result<> test_run_xdp(TestArguments& arguments, const Program& program);
Result<> test_run_skb(TestArguments& arguments, const Program& program);

}  // namespace xb::broker
