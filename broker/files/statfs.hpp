#pragma once

#include "broker/calls/call.hpp"

// Loaders tell a bpffs by its magic number, which FUSE does not let a server choose.
namespace xb::broker {

Result<Reply> handle_statfs(Call& call);
Result<Reply> handle_fstatfs(Call& call);

}  // namespace xb::broker
