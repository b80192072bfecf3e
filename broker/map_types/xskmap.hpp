#pragma once

#include <sys/socket.h>

#include "broker/map_types/row.hpp"

namespace xb::broker {

struct SocketElements : Elements {
  using Elements::Elements;

  Result<> lookup(const u8* /*key*/, u8* /*value*/) const override { return fail(EOPNOTSUPP); }
  Result<> update(const u8* key, const u8* value) override {
    TRY(require_that(flags() <= BPF_EXIST));
    TRY(check_index(key));
    const Fd socket = TRY(request_.client.copy_fd(static_cast<int>(number_in(value))));
    int family = 0;
    socklen_t size = sizeof(family);
    if (::getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size) != 0) return fail(errno);
    if (family != AF_XDP) return fail(EOPNOTSUPP);
    return fail(EOPNOTSUPP,
                "cannot put a socket in XSKMAP '{}': frames reach programs in user space, from "
                "where the kernel's AF_XDP sockets cannot receive them",
                map().name());
  }
  Result<> erase(const u8* key) override { return require_that(check_index(key).has_value()); }
};

constexpr MapTypeRow kXskmapType(
    {BPF_MAP_TYPE_XSKMAP, "xskmap", CAP_NET_ADMIN, KeyBtf::no_btf, Holds::values, Support::partial,
     "stays empty: the dataplane's own AF_XDP sockets hold the queues"},
    {.is_checked_late = true, .has_size_built_in = true}, check_fd_array, open_as<SocketElements>);

}  // namespace xb::broker
