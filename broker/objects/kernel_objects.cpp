#include "broker/objects/kernel_objects.hpp"

#include <bpf/bpf.h>

#include "base/files.hpp"
#include "base/procfs.hpp"
#include "broker/common/libbpf_options.hpp"

namespace xb::broker {
namespace {

template <typename Info>
Result<ObjectKey> key_from_info(ObjectKind kind, const Fd& file) {
  Info info{};
  u32 size = sizeof(info);
  TRY(checked(::bpf_obj_get_info_by_fd(file.get(), &info, &size), "identify a kernel object"));
  return ObjectKey(kind, info.id);
}

int open_map(u32 id, Access access) {
  bpf_get_fd_by_id_opts options;
  clear_options(options);
  if (access == Access::read) options.open_flags = BPF_F_RDONLY;
  if (access == Access::write) options.open_flags = BPF_F_WRONLY;
  return ::bpf_map_get_fd_by_id_opts(id, &options);
}

}  // namespace

Result<ObjectKey> identify_kernel_object(const Fd& file) {
  const std::string name = link_target(path_of_fd(file.get()));
  if (name == "anon_inode:bpf-map") return key_from_info<bpf_map_info>(ObjectKind::map, file);
  if (name == "anon_inode:bpf-prog") return key_from_info<bpf_prog_info>(ObjectKind::program, file);
  if (name == "anon_inode:btf") return key_from_info<bpf_btf_info>(ObjectKind::btf, file);
  // The first is a new link's, the second one's that was opened later.
  if (name == "anon_inode:bpf_link" || name == "anon_inode:bpf-link")
    return key_from_info<bpf_link_info>(ObjectKind::link, file);
  return fail(EINVAL);
}

Result<Fd> open_kernel_object(ObjectKey key, Access access) {
  const auto [kind, id] = key;
  const int file = kind == ObjectKind::map       ? open_map(id, access)
                   : kind == ObjectKind::program ? ::bpf_prog_get_fd_by_id(id)
                   : kind == ObjectKind::btf     ? ::bpf_btf_get_fd_by_id(id)
                                                 : ::bpf_link_get_fd_by_id(id);
  if (file < 0) return fail(errno);
  return Fd(file);
}

u32 next_kernel_id(ObjectKind kind, u32 id) {
  const auto get_next = kind == ObjectKind::map       ? ::bpf_map_get_next_id
                        : kind == ObjectKind::program ? ::bpf_prog_get_next_id
                        : kind == ObjectKind::btf     ? ::bpf_btf_get_next_id
                                                      : ::bpf_link_get_next_id;
  u32 next = 0;
  return get_next(id, &next) == 0 ? next : 0;
}

}  // namespace xb::broker
