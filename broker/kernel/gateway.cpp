#include "broker/kernel/gateway.hpp"

#include <linux/capability.h>

#include "base/files.hpp"
#include "broker/objects/kernel_objects.hpp"
#include "broker/verify/kernel_verifier.hpp"

namespace xb::broker {
namespace {

Result<> replace_fd(const Client& client, u32 fd, const Fd& file) {
  constexpr std::string_view kLabel = "flags:";
  const std::string info = TRY(read_file(client.proc_path(fmt::format("fdinfo/{}", fd))));
  const u64 flags = std::strtoul(&info[info.find(kLabel) + kLabel.size()], nullptr, 8);
  TRY(client.install_fd(file.get(), static_cast<int>(fd), (flags & O_CLOEXEC) != 0));
  return {};
}

}  // namespace

Gateway::Gateway(Handles& handles, Sharing& sharing, bool takes_xdp)
    : handles_(handles),
      sharing_(sharing),
      takes_xdp_(takes_xdp),
      has_kernel_(probe_kernel_verifier()) {}

// A container's own seccomp profile allows bpf() only with these capabilities.
Result<> Gateway::check_caller(const Call& call) const {
  if (!has_kernel_) return fail(EOPNOTSUPP, "{}", has_kernel_.error().text());
  if (!call.options.profile_allows_bpf)
    return fail(EPERM,
                "a grant covers XDP alone, and the container's seccomp profile denies bpf()");
  if (call.options.container.empty() || TRY(call.client.credentials())->bpf_capable(CAP_BPF))
    return {};
  return fail(EPERM, "a grant covers XDP alone, and container '{}' lacks CAP_BPF",
              call.options.container);
}

Result<> Gateway::hand_over_program(Call& call, u32 fd) const {
  const auto file = handles_.resolve(call.client, static_cast<int>(fd));
  if (!file || file->object->kind() != Program::kKind) return {};
  const auto program = std::static_pointer_cast<Program>(file->object);
  if (!program->has_kernel_id()) {
    return program->record().kernel_errno != 0 ? refuse_outside_kernel(*program) : Result<>();
  }
  TRY(check_caller(call));
  const u64 capabilities = TRY(call.client.credentials())->capabilities();
  call.let_others_run();
  handles_.settle();  // An XDP program that has just been closed shares no map.
  const SharedFd started = TRY(sharing_.start(program, capabilities));
  return file->is_the_kernels ? Result<>() : replace_fd(call.client, fd, *started);
}

Result<> Gateway::hand_over_map(Call& call, u32 fd) const {
  const ObjectFile file = TRY(handles_.resolve(call.client, static_cast<int>(fd)));
  if (file.is_the_kernels) return {};
  if (file.object->kind() != Map::kKind || file.object->as<Map>()->way() != Map::Way::moved)
    return fail(EINVAL);
  const auto map = std::static_pointer_cast<Map>(file.object);
  return replace_fd(call.client, fd, TRY(handles_.open_half(map, file.access)));
}

Result<Reply> Gateway::pass(Call& call, std::initializer_list<u32> program_fds) const {
  for (const u32 fd : program_fds) TRY(hand_over_program(call, fd));
  TRY(check_caller(call));
  handles_.settle();  // An unlinked pin holds no link.
  return Reply::leave_to_kernel();
}

SharedFd Gateway::foreign_object(const Client& client, u32 fd) const {
  if (handles_.resolve(client, static_cast<int>(fd))) return nullptr;
  Result<Fd> file = client.copy_fd(static_cast<int>(fd));
  return file && identify_kernel_object(*file) ? share(std::move(*file)) : nullptr;
}

}  // namespace xb::broker
