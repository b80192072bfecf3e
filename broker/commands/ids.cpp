#include <linux/capability.h>

#include <climits>

#include "broker/commands/groups.hpp"
#include "broker/objects/kernel_objects.hpp"

namespace xb::broker {
namespace {

// A tenant sees only its own objects, so a grant may stand in for CAP_SYS_ADMIN.
Result<> require_id_access(const Request& request) {
  return request.tenants.has_grant(request.call) ? Result<>() : request.require(CAP_SYS_ADMIN);
}

Result<Access> access_by_id(const Request& request, ObjectKind kind) {
  const abi::ByIdAttr& attr = request.attr.by_id;
  u32 allowed_flags = 0;
  if (kind == ObjectKind::map) allowed_flags = BPF_F_RDONLY | BPF_F_WRONLY;
  if (kind == ObjectKind::btf) allowed_flags = abi::kFlagTokenFd;
  if ((attr.open_flags & ~allowed_flags) != 0) return fail(EINVAL);
  if ((attr.open_flags & abi::kFlagTokenFd) != 0) return request.refuse_token(attr.token_fd);
  TRY(require_id_access(request));
  return kind == ObjectKind::btf ? Access::read : access_from_flags(attr.open_flags);
}

bool sees_kernel(const Gateway& gateway, const Request& request) {
  const auto credentials = request.client.credentials();
  return credentials && (*credentials)->capable(CAP_SYS_ADMIN) &&
         gateway.check_caller(request.call);
}

}  // namespace

Result<Reply> ObjectCommands::next_id(Request& request, ObjectKind kind) const {
  abi::ByIdAttr& attr = request.attr.by_id;
  if (attr.id >= INT_MAX) return fail(EINVAL);
  TRY(require_id_access(request));
  const auto next = request.handles.find_settled(
      [&] { return request.tenants.next_visible(request.call, kind, attr.id); });
  attr.next_id = next ? next->id() : 0;
  if (attr.id < kFirstOwnId && sees_kernel(gateway, request)) {
    u32 id = next_kernel_id(kind, attr.id);
    const auto comes_first = [&] { return id != 0 && (!next || id < next->id()); };
    while (comes_first() && !loader.is_foreign({kind, id})) id = next_kernel_id(kind, id);
    if (comes_first()) attr.next_id = id;
  }
  if (attr.next_id == 0) return fail(ENOENT);
  TRY(request.write_back(attr.next_id));
  return Reply::success();
}

Result<Reply> ObjectCommands::open_by_id(Request& request, ObjectKind kind) const {
  const Access access = TRY(access_by_id(request, kind));
  const u32 id = request.attr.by_id.id;
  const auto object = request.handles.find_settled(
      [&] { return request.tenants.find_visible(request.call, kind, id); });
  if (object) return request.hand_out(object, access);
  if (id >= kFirstOwnId || !sees_kernel(gateway, request) || !loader.is_foreign({kind, id}))
    return fail(ENOENT);
  return Reply::leave_to_kernel();
}

Result<Reply> get_object_info(Request& request) {
  const int fd = static_cast<int>(request.attr.classic.info.bpf_fd);
  const Result<ObjectFile> file = request.handles.resolve(request.client, fd);
  if (!file) return file.error().code == EBADF ? fail(EBADFD) : fail(file.error());
  const Object& object = *file->object;
  if (const auto* map = object.as<Map>()) return get_map_info(request, *map);
  if (const auto* program = object.as<Program>()) return get_program_info(request, *program);
  if (const auto* btf = object.as<Btf>()) return get_btf_info(request, *btf);
  if (const auto* link = object.as<Link>()) return get_link_info(request, *link);
  return fail(EINVAL);
}

}  // namespace xb::broker
