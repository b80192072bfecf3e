#include "broker/publish/compiler.hpp"

#include <sodium.h>

#include <algorithm>
#include <cstdlib>

#include "base/log.hpp"
#include "base/scope_guard.hpp"

namespace xb::broker {
namespace {

constexpr size_t kCacheBytes = 32 << 20;
constexpr size_t kCacheEntries = 1024;
// A busy host may take this many times a job's CPU budget to give it that much.
constexpr int kPatience = 10;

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

Result<Bytes> Compiler::compile(const protocol::CompileJob& job, protocol::Tuning tuning) {
  Bytes encoded = encode(job).bytes;
  encoded.push_back(static_cast<u8>(tuning));
  Digest digest;
  crypto_generichash(digest.data(), digest.size(), encoded.data(), encoded.size(), nullptr, 0);
  std::optional<Bytes> object = find_cached(digest);
  if (!object) {
    object = TRY(compile_within_budget(job, tuning, false)).object;
    remember(digest, *object);
  }
  return std::move(*object);
}

Result<protocol::Listing> Compiler::list(const protocol::CompileJob& job) {
  return TRY(compile_within_budget(job, protocol::Tuning::this_cpu, true)).listing;
}

Result<protocol::Compiled> Compiler::compile_within_budget(const protocol::CompileJob& job,
                                                           protocol::Tuning tuning, bool listing) {
  const char* disabled = std::getenv("XDP_BROKER_JIT_DISABLE");
  protocol::CompileRequest request{
      .job = job,
      .levers = TRY(levers_without(disabled != nullptr ? disabled : "")),
      .wants_listing = listing,
  };
  if (tuning == protocol::Tuning::any_cpu) request.levers.host_cpu = false;
  for (const Attempt& next : kAttempts) {
    request.effort = next.effort;
    request.budget_seconds = next.budget_seconds;
    Result<protocol::Compiled> compiled = attempt(request);
    if (compiled || !means_no_answer(compiled.error())) return compiled;
    log::warning("program '{}': the compiler died or used up its {} s", job.name,
                 next.budget_seconds);
  }
  return fail(EIO, "program '{}' could not be compiled, even without optimisation", job.name);
}

Result<protocol::Compiled> Compiler::attempt(const protocol::CompileRequest& request) {
  free_jobs_.acquire();
  const ScopeGuard release([&] { free_jobs_.release(); });
  const int timeout_ms = static_cast<int>(request.budget_seconds) * kPatience * 1000;
  return TRY(open_job_channel()).call<protocol::Compiled>(request, timeout_ms);
}

Result<Channel> Compiler::open_job_channel() {
  std::pair<Channel, Channel> job = TRY(Channel::create_pair());
  const protocol::StartCompiling start{share(job.second.release())};
  const std::lock_guard lock(jit_mutex_);
  if (jit_ && jit_channel_.send(start)) return std::move(job.first);

  jit_.kill_and_reap();
  std::pair<Channel, Channel> control = TRY(Channel::create_pair());
  jit_ = TRY(spawn({.path = TRY(sibling_executable("xdp-broker-jit")),
                    .fds = {{control.second.fd(), protocol::kJitChannelFd}}}));
  jit_channel_ = std::move(control.first);
  TRY(jit_channel_.send(start));
  return std::move(job.first);
}

std::optional<Bytes> Compiler::find_cached(const Digest& job) {
  const std::lock_guard lock(cache_mutex_);
  const auto found = std::find_if(cache_.begin(), cache_.end(),
                                  [&](const Cached& cached) { return cached.job == job; });
  if (found == cache_.end()) return std::nullopt;
  cache_.splice(cache_.begin(), cache_, found);
  return found->object;
}

void Compiler::remember(const Digest& job, const Bytes& object) {
  const std::lock_guard lock(cache_mutex_);
  cache_.push_front({job, object});
  cached_bytes_ += object.size();
  while (cached_bytes_ > kCacheBytes || cache_.size() > kCacheEntries) {
    cached_bytes_ -= cache_.back().object.size();
    cache_.pop_back();
  }
}

}  // namespace xb::broker
