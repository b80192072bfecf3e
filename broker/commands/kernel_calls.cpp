#include <linux/capability.h>
#include <sys/syscall.h>

#include "broker/commands/groups.hpp"
#include "protocol/attach_calls.hpp"

namespace xb::broker {
namespace {

Result<Reply> attach_to_socket(const Gateway& gateway, Call& call) {
  const protocol::SocketOption option(static_cast<int>(call.args[1]),
                                      static_cast<int>(call.args[2]));
  const auto& known = protocol::kProgramSocketOptions;
  if (std::find(known.begin(), known.end(), option) != known.end() &&
      static_cast<u32>(call.args[4]) == sizeof(int)) {
    if (const auto fd = call.client.read_value<u32>(call.args[3]))
      TRY(gateway.hand_over_program(call, *fd));
  }
  return Reply::leave_to_kernel();
}

Result<Reply> attach_to_device(const Gateway& gateway, Call& call) {
  const auto command = static_cast<u32>(call.args[1]);
  const auto& known = protocol::kProgramIoctls;
  if (std::find(known.begin(), known.end(), command) == known.end())
    return Reply::leave_to_kernel();
  const Result<u32> fd = command == PERF_EVENT_IOC_SET_BPF
                             ? Result<u32>(call.args[2])
                             : call.client.read_value<u32>(call.args[2]);
  if (fd) TRY(gateway.hand_over_program(call, *fd));
  return Reply::leave_to_kernel();
}

}  // namespace

Result<Reply> KernelCommands::attach_or_detach(Request& request) const {
  const abi::ProgAttachAttr& attr = request.attr.prog_attach;
  if (attr.attach_type == BPF_XDP) return fail(EINVAL);
  return gateway.pass(request.call, {attr.attach_bpf_fd, attr.replace_bpf_fd,
                                     relative_program(attr.attach_flags, attr.relative)});
}

// A caller that cannot reach the kernel has no program on any hook, and `bpftool net` must hear so.
Result<Reply> KernelCommands::query(Request& request) const {
  if (gateway.check_caller(request.call)) return pass(request);
  abi::ProgQueryAttr& attr = request.attr.prog_query;
  TRY(request.require(CAP_NET_ADMIN));
  attr.attach_flags = attr.count = 0;
  TRY(request.write_back(attr.attach_flags));
  TRY(request.write_back(attr.count));
  return Reply::success();
}

Result<Reply> KernelCommands::test_run(Request& request) const {
  const u32 fd = request.attr.classic.test.prog_fd;
  const auto program = request.object<Program>(fd);
  const bool is_for_kernel =
      program && ((*program)->has_kernel_id() || (*program)->record().kernel_errno != 0);
  if (is_for_kernel && !sharing.dataplane_can_run(**program))
    return gateway.pass(request.call, {fd});
  return test_runs.run(request);
}

Result<Reply> KernelCommands::pass(Request& request) const { return gateway.pass(request.call); }

Result<Reply> KernelCommands::reconsider(Request& request, u32 fd, Error error) const {
  if (error.code == kMapHasMoved) {
    TRY(gateway.check_caller(request.call));
    TRY(gateway.hand_over_map(request.call, fd));
    return Reply::leave_to_kernel();
  }
  if (error.code != EINVAL || !gateway.foreign_object(request.client, fd))
    return fail(std::move(error));
  return pass(request);
}

std::vector<Syscall> kernel_attach_syscalls(const Gateway& gateway) {
  return {
      {SYS_setsockopt, "setsockopt", std::bind_front(attach_to_socket, std::cref(gateway)), true},
      {SYS_ioctl, "ioctl", std::bind_front(attach_to_device, std::cref(gateway)), true}};
}

}  // namespace xb::broker
