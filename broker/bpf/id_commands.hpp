#pragma once

#include "broker/bpf/request.hpp"

// The commands that serve every kind of object.
namespace xb::broker {

Result<Reply> get_next_id_of(Request& request, ObjectKind kind);
Result<Reply> get_fd_by_id_of(Request& request, ObjectKind kind);
Result<Reply> get_object_info(Request& request);

template <ObjectKind kKind>
Result<Reply> get_next_id(Request& request) {
  return get_next_id_of(request, kKind);
}

template <ObjectKind kKind>
Result<Reply> get_fd_by_id(Request& request) {
  return get_fd_by_id_of(request, kKind);
}

}  // namespace xb::broker
