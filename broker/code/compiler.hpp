#pragma once

#include <array>
#include <list>
#include <semaphore>

#include "base/channel.hpp"
#include "base/process/process.hpp"
#include "broker/code/code_source.hpp"
#include "broker/common/turns.hpp"
#include "protocol/compile.hpp"
#include "protocol/signing.hpp"

namespace xb::broker {

// Has xdp-broker-jit compile jobs, several at a time. A job that dies or stalls starts again with
// less effort, and fails after the least.
// $XDP_BROKER_JIT_DISABLE lists the optimisations to leave out.
class Compiler final : public CodeSource {
 public:
  // Without an executable, every job fails.
  explicit Compiler(SharedFd executable) : executable_(std::move(executable)) {}
  ~Compiler() override;

  Result<NativeCode> code_for(CodeOrder order) override;
  // The optimised IR and the machine code that code_for() gives for the job.
  Result<protocol::Listing> list(const protocol::CompileJob& job);

 private:
  static constexpr int kConcurrentJobs = 8;
  using Digest = std::array<u8, 32>;
  struct Cached {
    Digest job;
    Bytes object;
  };

  Result<protocol::Compiled> compile_within_budget(const protocol::CompileJob& job,
                                                   protocol::Tuning tuning, bool listing);
  Result<protocol::Compiled> attempt(const protocol::CompileRequest& request);
  Result<Channel> open_job_channel();
  std::optional<Bytes> find_cached(const Digest& job);
  void remember(const Digest& job, const Bytes& object);

  SharedFd executable_;
  std::counting_semaphore<kConcurrentJobs> free_jobs_{kConcurrentJobs};
  Turns<Digest> compiling_;  // The second to ask for a job finds it in the cache.
  Mutex mutex_{Rank::table};
  Process jit_;
  Channel jit_channel_;

  std::list<Cached> cache_;  // The most recently used comes first.
  size_t cached_bytes_ = 0;
};

// Parses a comma-separated list of the levers to switch off, such as "inline-helpers,host-cpu".
Result<protocol::Levers> levers_without(std::string_view names);

}  // namespace xb::broker
