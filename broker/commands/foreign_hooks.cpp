#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "broker/commands/groups.hpp"

namespace xb::broker {
namespace {

// What the target of an attach type is.
enum class Hook { none, cgroup, network_namespace, interface, other_file };

Hook hook_of(u32 attach_type) {
  switch (attach_type) {
    case BPF_SK_SKB_STREAM_PARSER:
    case BPF_SK_SKB_STREAM_VERDICT:
    case BPF_SK_SKB_VERDICT:
    case BPF_SK_MSG_VERDICT:
    case BPF_LIRC_MODE2:
      return Hook::other_file;
    case BPF_FLOW_DISSECTOR:
    case BPF_SK_LOOKUP:
      return Hook::network_namespace;
    case abi::kAttachTcxIngress:
    case abi::kAttachTcxEgress:
    case abi::kAttachNetkitPrimary:
    case abi::kAttachNetkitPeer:
      return Hook::interface;
    case BPF_CGROUP_INET_SOCK_RELEASE:
    case BPF_LSM_CGROUP:
      return Hook::cgroup;
    default:
      const bool cgroup =
          attach_type <= BPF_CGROUP_SETSOCKOPT ||
          (attach_type >= BPF_CGROUP_INET4_GETPEERNAME &&
           attach_type <= BPF_CGROUP_INET6_GETSOCKNAME) ||
          (attach_type >= abi::kAttachCgroupUnixFirst && attach_type <= abi::kAttachCgroupUnixLast);
      return cgroup ? Hook::cgroup : Hook::none;
  }
}

Result<> check_target(Networks& networks, const Request& request, Hook hook, u32 target) {
  if (hook == Hook::none) return fail(EINVAL);
  if (hook == Hook::interface) {
    const auto network = TRY(networks.of_client(request.client));
    if (!network->interface(target)) return fail(ENODEV);
    return {};
  }
  const Fd file = TRY(request.client.copy_fd(static_cast<int>(target)));
  if (hook == Hook::other_file) return {};
  struct statfs system {};
  TRY(checked(::fstatfs(file.get(), &system), "statfs"));
  if (hook == Hook::cgroup && system.f_type != CGROUP2_SUPER_MAGIC) return fail(EBADF);
  if (hook == Hook::network_namespace && system.f_type != NSFS_MAGIC) return fail(EINVAL);
  return {};
}

// The kernel would refuse our fd too, but with no word of why.
Result<Reply> refuse_if_ours(const Handles& handles, const Call& call, int program_fd) {
  const auto program = handles.resolve_as<Program>(call.client, program_fd);
  if (!program) return Reply::leave_to_kernel();
  return refuse_foreign_attachment(**program);
}

Result<Reply> attach_to_socket(const Handles& handles, Call& call) {
  const auto option = static_cast<int>(call.args[2]);
  if (static_cast<int>(call.args[1]) != SOL_SOCKET ||
      (option != SO_ATTACH_BPF && option != SO_ATTACH_REUSEPORT_EBPF) ||
      static_cast<u32>(call.args[4]) != sizeof(int)) {
    return Reply::leave_to_kernel();
  }
  return refuse_if_ours(handles, call, TRY(call.client.read_value<int>(call.args[3])));
}

Result<Reply> attach_to_perf_event(const Handles& handles, Call& call) {
  if (static_cast<u32>(call.args[1]) != PERF_EVENT_IOC_SET_BPF) return Reply::leave_to_kernel();
  return refuse_if_ours(handles, call, static_cast<int>(call.args[2]));
}

}  // namespace

Result<Reply> ForeignHookCommands::attach(Request& request) const {
  const abi::ProgAttachAttr& attr = request.attr.prog_attach;
  const Hook hook = hook_of(attr.attach_type);
  if (hook == Hook::none && attr.attach_type != BPF_XDP) return fail(EINVAL);
  const auto program = TRY(request.object<Program>(attr.attach_bpf_fd));
  if (program->type() == BPF_PROG_TYPE_XDP) return fail(EINVAL);
  // The flow dissector's target is the caller's own namespace.
  if (hook != Hook::network_namespace) TRY(check_target(networks, request, hook, attr.target));
  return refuse_foreign_attachment(*program);
}

Result<Reply> detach_from_foreign_hook(Request& request) {
  if (hook_of(request.attr.prog_attach.attach_type) == Hook::none) return fail(EINVAL);
  return fail(EOPNOTSUPP, "the broker manages no hook but XDP");
}

Result<Reply> ForeignHookCommands::query(Request& request) const {
  abi::ProgQueryAttr& attr = request.attr.prog_query;
  TRY(request.require(CAP_NET_ADMIN));
  const Hook hook = hook_of(attr.attach_type);
  const u32 allowed_flags = hook == Hook::cgroup ? BPF_F_QUERY_EFFECTIVE : 0;
  if ((attr.query_flags & ~allowed_flags) != 0) return fail(EINVAL);
  TRY(check_target(networks, request, hook, attr.target));
  attr.attach_flags = 0;
  attr.count = 0;
  TRY(request.write_back(attr.attach_flags));
  TRY(request.write_back(attr.count));
  if (hook == Hook::interface && request.attr_size() >= sizeof(attr)) {
    attr.revision = 1;  // That of a hook that never changed.
    TRY(request.write_back(attr.revision));
  }
  return Reply::success();
}

Result<Reply> query_task_fd(Request& request) {
  TRY(request.require(CAP_SYS_ADMIN));
  if (request.attr.classic.task_fd_query.flags != 0) return fail(EINVAL);
  // The kernel's answer for an fd with no tracing program, which `bpftool perf` expects.
  return fail(abi::kENOTSUPP);
}

std::vector<Syscall> foreign_attach_syscalls(const Handles& handles) {
  return {
      {SYS_setsockopt, "setsockopt", std::bind_front(attach_to_socket, std::cref(handles)), true},
      {SYS_ioctl, "ioctl", std::bind_front(attach_to_perf_event, std::cref(handles)), true}};
}

}  // namespace xb::broker
