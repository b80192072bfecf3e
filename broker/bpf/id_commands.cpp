#include "broker/bpf/id_commands.hpp"

#include <linux/capability.h>

#include <climits>

#include "broker/bpf/link_commands.hpp"
#include "broker/handles/handles.hpp"
#include "broker/maps/commands.hpp"
#include "broker/maps/map.hpp"
#include "broker/objects/link.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/btf.hpp"
#include "broker/programs/commands.hpp"
#include "broker/programs/program.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {
namespace {

// A tenant sees only its own objects, so a grant may stand in for CAP_SYS_ADMIN.
Result<> require_id_access(const Request& request) {
  return request.broker.tenants->has_grant(request.call) ? Result<>()
                                                         : request.require(CAP_SYS_ADMIN);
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

}  // namespace

Result<Reply> get_next_id_of(Request& request, ObjectKind kind) {
  abi::ByIdAttr& attr = request.attr.by_id;
  if (attr.id >= INT_MAX) return fail(EINVAL);
  TRY(require_id_access(request));
  request.broker.handles->settle();
  const auto next = request.broker.tenants->next_visible(request.call, kind, attr.id);
  if (!next) return fail(ENOENT);
  attr.next_id = next->id();
  TRY(request.write_back(attr.next_id));
  return Reply::success();
}

Result<Reply> get_fd_by_id_of(Request& request, ObjectKind kind) {
  const Access access = TRY(access_by_id(request, kind));
  request.broker.handles->settle();
  const auto object = request.broker.registry->find(kind, request.attr.by_id.id);
  if (!object || !request.broker.tenants->may_see(request.call, *object)) return fail(ENOENT);
  return request.hand_out(object, access);
}

Result<Reply> get_object_info(Request& request) {
  const int fd = static_cast<int>(request.attr.classic.info.bpf_fd);
  const Result<ObjectFile> file = request.broker.handles->resolve(request.client, fd);
  if (!file) return file.error().code == EBADF ? fail(EBADFD) : fail(file.error());
  const Object& object = *file->object;
  switch (object.kind()) {
    case ObjectKind::map:
      return get_map_info(request, static_cast<const Map&>(object));
    case ObjectKind::program:
      return get_program_info(request, static_cast<const Program&>(object));
    case ObjectKind::btf:
      return get_btf_info(request, static_cast<const Btf&>(object));
    case ObjectKind::link:
      return get_link_info(request, static_cast<const Link&>(object));
    case ObjectKind::stats:
      break;
  }
  return fail(EINVAL);
}

}  // namespace xb::broker
