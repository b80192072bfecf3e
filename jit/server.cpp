#include "jit/server.hpp"

#include <sys/resource.h>

#include <csignal>

#include "base/process/confinement.hpp"
#include "base/process/process.hpp"
#include "jit/compile.hpp"

namespace xb::jit {
namespace {

Result<> limit_cpu_time(u32 seconds) {
  if (seconds == 0) return {};
  const rlimit limit{seconds, seconds};
  TRY(checked(::setrlimit(RLIMIT_CPU, &limit), "limiting the compiler's time"));
  return {};
}

Result<protocol::Compiled> run_job(const Channel& channel, RuntimeModule& runtime,
                                   const Target& host) {
  const auto request = TRY(channel.receive<protocol::CompileRequest>());
  TRY(limit_cpu_time(request.budget_seconds));
  Result<protocol::Compiled> compiled = request.levers.host_cpu
                                            ? compile(request, runtime, host)
                                            : compile(request, runtime, TRY(Target::create(false)));
  if (compiled) return compiled;
  return fail(compiled.error().code, "compiling '{}': {}", request.job.name,
              compiled.error().text());
}

}  // namespace

Result<> serve(const Channel& broker) {
  RuntimeModule runtime = TRY(RuntimeModule::open());
  const Target host = TRY(Target::create(true));
  std::signal(SIGCHLD, SIG_IGN);  // The broker learns of a job's end from its channel.
  TRY(confine({.fork = true}));
  while (true) {
    Result<protocol::StartCompiling> start = broker.receive<protocol::StartCompiling>();
    if (!start && start.error().code == EPIPE) return {};
    const SharedFd socket = TRY(std::move(start)).channel;
    if (socket == nullptr) return fail(EPROTO, "a job came without its channel");
    const Channel channel(TRY(duplicate(socket->get())));
    const pid_t child = ::fork();
    if (child < 0) (void)channel.answer<protocol::Compiled>(fail_errno("starting a compiler"));
    if (child != 0) continue;
    end_with_parent();
    ::close(broker.fd());
    ::_exit(channel.answer(run_job(channel, runtime, host)) ? 0 : 1);
  }
}

}  // namespace xb::jit
