#include <bpf/libbpf.h>

#include "base/files.hpp"
#include "base/log.hpp"
#include "broker/broker.hpp"
#include "broker/calls/aftercare.hpp"
#include "broker/maps/map.hpp"
#include "broker/ports/ports.hpp"
#include "broker/programs/program.hpp"
#include "broker/records/disk_records.hpp"
#include "protocol/supervised.hpp"
#include "protocol/supervision.hpp"

namespace xb::broker {
namespace {

using Detach = supervision::WindUp::Detach;

// The supervisor lets go of everything anyway.
struct NoHolder final : FdHolder {
  Result<> hold(const std::string& /*name*/, SharedFd /*fd*/) override { return {}; }
  void release(const std::string& /*name*/) override {}
};

// Returns whether it has detached everything.
Result<bool> settle_records(const supervision::WindUp& request, const HeldFds& fds) {
  NoHolder holder;
  const auto records = TRY(DiskRecords::open(request.directory, holder, fds));
  Vault vault(*records, TRY(records->load()));
  TRY(vault.restore<Session::Record>([](const Session::Record& session) -> Result<> {
    Aftercare::finish_calls(session);
    return {};
  }));
  const bool is_empty =
      !vault.has_inherited(ProgramRecord::kType) && !vault.has_inherited(Map::Record::kType);
  if (request.detach == Detach::never || (request.detach == Detach::if_empty && !is_empty))
    return false;
  dismantle_ports(vault);
  return true;
}

// Whoever started `serve` may be waiting for the end of its output.
Result<> leave_supervisor() {
  const Fd nothing = TRY(open_file("/dev/null", O_RDWR));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(nothing.get(), fd);
  ::setsid();
  TRY(checked(::chdir("/"), "chdir"));
  return {};
}

}  // namespace

Result<> wind_up() {
  ::libbpf_set_print(nullptr);
  const Channel supervisor{Fd(protocol::kSupervisorFd)};
  const auto request = TRY(supervisor.receive<supervision::WindUp>());
  HeldFds fds = TRY(protocol::receive_held_fds(supervisor));
  const Result<bool> detached = settle_records(request, fds);
  if (!detached && request.detach == Detach::always) {
    log::warning("{}; DPDK ports' interfaces and the settings of `lo` may stay as they are",
                 detached.error().text());
  }
  Aftercare aftercare(std::exchange(fds, {}));
  if (aftercare.has_clients()) {
    log::info("process {} stays until the last client has gone; their bpf() now gives ENOTCONN",
              ::getpid());
    TRY(leave_supervisor());
  }
  TRY(supervisor.answer(
      Result<supervision::WoundUp>({detached.value_or(false), aftercare.has_clients()})));
  aftercare.serve();
  return {};
}

}  // namespace xb::broker
