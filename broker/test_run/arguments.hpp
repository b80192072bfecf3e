#pragma once

#include <optional>

#include "broker/test_run/test_run.hpp"
#include "protocol/test_run.hpp"

namespace xb::broker {

// The caller's side of one test run: what it passed in, and where the results go. The checks are
// the kernel's, in the kernel's order.
class TestArguments {
 public:
  static constexpr u32 kLoopbackIndex = 1;

  TestArguments(Request& request, const TestRuns& runs) : request_(request), runs_(runs) {}

  [[nodiscard]] const auto& attr() const { return request_.attr.classic.test; }

  // Nothing if the caller gave a context neither in nor out.
  template <typename Context>
  Result<std::optional<Context>> read_context() const {
    if (attr().ctx_in == 0 && attr().ctx_out == 0) return std::nullopt;
    Context context{};
    TRY(read_extensible(request_.client, attr().ctx_in, attr().ctx_size_in,
                        writable_bytes_of(context)));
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
  Result<> write_outcome(const protocol::TestOutcome& outcome);

  Request& request_;
  const TestRuns& runs_;
};

Result<> test_run_xdp(TestArguments& arguments, const Program& program);
Result<> test_run_skb(TestArguments& arguments, const Program& program);

}  // namespace xb::broker
