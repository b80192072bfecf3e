#pragma once

#include "broker/map_types/row.hpp"

namespace xb::broker {

struct SocketElements : Elements {
  using Elements::Elements;

  Result<> lookup(const u8* /*key*/, u8* /*value*/) const override { return fail(EOPNOTSUPP); }
  Result<> update(const u8* key, const u8* value) override {
    TRY(require_that(flags() <= BPF_EXIST));
    TRY(check_index(key));
    const Fd socket = TRY(request_.client.copy_fd(static_cast<int>(number_in(value))));
    if (!TRY(is_xdp_socket(socket))) return fail(EOPNOTSUPP);
    return targets_.client_sockets.put(map(), number_in(key), socket, flags());
  }
  Result<> erase(const u8* key) override {
    TRY(require_that(check_index(key).has_value()));
    targets_.client_sockets.erase(map(), number_in(key));
    return {};
  }
};

constexpr MapTypeRow kXskmapType(
    {BPF_MAP_TYPE_XSKMAP, "xskmap", CAP_NET_ADMIN, KeyBtf::no_btf, Holds::sockets, Support::partial,
     "sockets get copies of frames, and must be made under the broker"},
    {.is_checked_late = true, .has_size_built_in = true}, check_fd_array, open_as<SocketElements>);

}  // namespace xb::broker
