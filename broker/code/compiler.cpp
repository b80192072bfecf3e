#include "broker/code/compiler.hpp"

#include <sodium.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include "base/files.hpp"
#include "base/log.hpp"
#include "base/scope_guard.hpp"
#include "protocol/build.hpp"

namespace xb::broker {
namespace {

constexpr size_t kCacheBytes = 32 << 20;
constexpr size_t kCacheEntries = 1024;
// A busy host may take this many times a job's CPU budget to give it that much.
constexpr int kPatience = 10;
// A compiler never waits for anything, so one that is not runnable for this long is stuck.
constexpr u32 kStuckSeconds = 2;

struct Attempt {
  protocol::Effort effort;
  u32 budget_seconds;
};
constexpr Attempt kAttempts[] = {
    {protocol::Effort::full, 10},
    {protocol::Effort::reduced, 20},
    {protocol::Effort::minimal, 60},
};

struct LeverName {
  std::string_view name;
  bool protocol::Levers::*lever;
};
constexpr LeverName kLeverNames[] = {
    {"inline-helpers", &protocol::Levers::inline_helpers},
    {"inline-functions", &protocol::Levers::inline_functions},
    {"constant-shapes", &protocol::Levers::constant_shapes},
    {"inner-templates", &protocol::Levers::inner_templates},
    {"split-stack", &protocol::Levers::split_stack},
    {"alias-information", &protocol::Levers::alias_information},
    {"merge-accesses", &protocol::Levers::merge_accesses},
    {"forward-stores", &protocol::Levers::forward_stores},
    {"burst-loop", &protocol::Levers::burst_loop},
    {"host-cpu", &protocol::Levers::host_cpu},
};

// What a process that was killed, or that never answers, looks like from here.
bool means_no_answer(const Error& error) {
  return error.code == EPIPE || error.code == ECONNRESET || error.code == ETIMEDOUT;
}

// Whether the process, or one that it has forked, runs or waits for the CPU or a disk.
bool is_working(pid_t process) {
  const std::string task = fmt::format("/proc/{0}/task/{0}/", process);
  const auto status = read_file(task + "stat");
  if (!status) return false;
  const char state = status->at(status->rfind(')') + 2);
  const auto listing = read_file(task + "children");
  if (state == 'R' || state == 'D' || !listing) return true;
  std::istringstream children(*listing);
  return std::any_of(std::istream_iterator<pid_t>(children), {}, is_working);
}

// A job that was stopped as it began has not yet asked to end with its parent.
void kill_with_jobs(Process& jit) {
  if (jit) ::killpg(jit.pid(), SIGKILL);
  jit.kill_and_reap();
}

}  // namespace

Result<protocol::Levers> levers_without(std::string_view names) {
  protocol::Levers levers;
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(names.size(), name.size() + 1));
    const auto* known = std::find_if(std::begin(kLeverNames), std::end(kLeverNames),
                                     [&](const LeverName& row) { return row.name == name; });
    if (known == std::end(kLeverNames)) {
      return fail(EINVAL, "XDP_BROKER_JIT_DISABLE: no optimisation is called '{}'", name);
    }
    levers.*known->lever = false;
  }
  return levers;
}

Compiler::~Compiler() { jit_.kill_and_reap(); }

Result<NativeCode> Compiler::code_for(CodeOrder order) {
  const auto& [job, tenant, tuning] = order;
  Bytes encoded = encode(job).bytes;
  encoded.push_back(static_cast<u8>(tuning));
  Digest digest;
  crypto_generichash(digest.data(), digest.size(), encoded.data(), encoded.size(), nullptr, 0);
  const auto turn = compiling_.take(digest);
  std::optional<Bytes> object = find_cached(digest);
  if (!object) {
    object = TRY(compile_within_budget(job, tuning, false)).object;
    remember(digest, *object);
  }
  return NativeCode{std::move(*object)};
}

Result<protocol::Listing> Compiler::list(const protocol::CompileJob& job) {
  return TRY(compile_within_budget(job, protocol::Tuning::this_cpu, true)).listing;
}

Result<protocol::Compiled> Compiler::compile_within_budget(const protocol::CompileJob& job,
                                                           protocol::Tuning tuning, bool listing) {
  const char* disabled = std::getenv("XDP_BROKER_JIT_DISABLE");
  const auto levers = TRY(levers_without(disabled != nullptr ? disabled : ""));
  protocol::CompileRequest request{
      .job = job,
      .levers = levers,
      .wants_listing = listing,
  };
  if (tuning == protocol::Tuning::any_cpu) request.levers.host_cpu = false;
  for (const Attempt& next : kAttempts) {
    request.effort = next.effort;
    request.budget_seconds = next.budget_seconds;
    Result<protocol::Compiled> compiled = attempt(request);
    if (compiled || !means_no_answer(compiled.error())) return compiled;
    log::warning("program '{}': the compiler died, stalled or used up its {} s", job.name,
                 next.budget_seconds);
  }
  return fail(EIO, "program '{}' could not be compiled, even without optimisation", job.name);
}

Result<protocol::Compiled> Compiler::attempt(const protocol::CompileRequest& request) {
  require_no_lock();
  free_jobs_.acquire();
  const ScopeGuard release([&] { free_jobs_.release(); });
  const Channel job = TRY(open_job_channel());
  TRY(job.send(request));
  u32 idle_seconds = 0;
  for (u32 second = 0; second < request.budget_seconds * kPatience; ++second) {
    Result<protocol::Compiled> compiled = job.await<protocol::Compiled>(1000);
    if (compiled || compiled.error().code != ETIMEDOUT) return compiled;
    const std::lock_guard lock(mutex_);
    idle_seconds = is_working(jit_.pid()) ? 0 : idle_seconds + 1;
    if (idle_seconds < kStuckSeconds) continue;
    kill_with_jobs(jit_);
    break;
  }
  return fail(ETIMEDOUT);
}

Result<Channel> Compiler::open_job_channel() {
  if (!executable_)
    return fail(ENOENT, "cannot start xdp-broker-jit: it was not installed when `serve` started");
  std::pair<Channel, Channel> job = TRY(Channel::create_pair());
  const protocol::StartCompiling start{share(job.second.release())};
  const std::lock_guard lock(mutex_);
  if (jit_ && jit_channel_.send(start)) return std::move(job.first);

  kill_with_jobs(jit_);
  std::pair<Channel, Channel> control = TRY(Channel::create_pair());
  TRY(protocol::announce_build(control.first));
  jit_ = TRY(spawn({.path = "xdp-broker-jit",
                    .fds = {{control.second.fd(), protocol::kJitChannelFd}},
                    .own_process_group = true,
                    .executable = executable_}));
  jit_channel_ = std::move(control.first);
  TRY(jit_channel_.send(start));
  return std::move(job.first);
}

std::optional<Bytes> Compiler::find_cached(const Digest& job) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(cache_.begin(), cache_.end(),
                                  [&](const Cached& cached) { return cached.job == job; });
  if (found == cache_.end()) return std::nullopt;
  cache_.splice(cache_.begin(), cache_, found);
  return found->object;
}

void Compiler::remember(const Digest& job, const Bytes& object) {
  const std::lock_guard lock(mutex_);
  cache_.push_front({job, object});
  cached_bytes_ += object.size();
  while (cached_bytes_ > kCacheBytes || cache_.size() > kCacheEntries) {
    cached_bytes_ -= cache_.back().object.size();
    cache_.pop_back();
  }
}

}  // namespace xb::broker
