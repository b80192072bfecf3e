#include "broker/netlink/set_xdp.hpp"

#include <linux/capability.h>

#include "base/log.hpp"
#include "broker/netlink/requests.hpp"

namespace xb::broker {
namespace {

Result<std::vector<Interface>> members_of_group(const NetworkNamespace& network, u32 group) {
  std::vector<Interface> members = TRY(network.interfaces());
  std::erase_if(members, [&](const Interface& interface) { return interface.group != group; });
  return members;
}

// The interfaces that the request is about.
Result<std::vector<Interface>> targets_of(const NetworkNamespace& network,
                                          const NetlinkMessage& request) {
  const int index = request.fixed<ifinfomsg>()->ifi_index;
  const Attributes attributes = request.attributes<ifinfomsg>();
  const bool is_newlink = request.type() == RTM_NEWLINK;
  const bool may_create = is_newlink && request.has_flag(NLM_F_CREATE);
  if (is_newlink && index < 0) return fail(EINVAL, "ifindex can't be negative");

  Result<Interface> named = fail(is_newlink ? ENODEV : EINVAL);
  if (index > 0) {
    named = network.interface(index);
  } else if (attributes.has(IFLA_IFNAME) || attributes.has(IFLA_ALT_IFNAME)) {
    named = network.interface_named(
        attributes.string(attributes.has(IFLA_IFNAME) ? IFLA_IFNAME : IFLA_ALT_IFNAME));
  } else if (const auto group = attributes.value<u32>(IFLA_GROUP);
             group && is_newlink && !may_create) {
    return members_of_group(network, *group);
  }

  if (!named && may_create) {
    // The kernel would create it and silently ignore the program.
    return fail(EOPNOTSUPP, "xdp-broker cannot attach to an interface while it is created");
  }
  if (!named) return fail(named.error().code);
  if (is_newlink && request.has_flag(NLM_F_EXCL)) return fail(EEXIST);
  if (is_newlink && request.has_flag(NLM_F_REPLACE)) return fail(EOPNOTSUPP);
  return std::vector{std::move(*named)};
}

// Null for a negative fd.
Result<std::shared_ptr<Program>> xdp_program_at(const Handles& handles, const Call& call, i32 fd) {
  if (fd < 0) return nullptr;
  auto program = TRY(handles.resolve_as<Program>(call.client, fd));
  if (program->type() != BPF_PROG_TYPE_XDP) return fail(EINVAL);
  if (program->has_kernel_id()) {
    return fail(
        EBUSY,
        "program '{}' runs in the kernel, and cannot swap with one in the dataplane; detach first",
        program->name());
  }
  return program;
}

// The kernel tells `ip monitor` of every change to XDP. This request changes nothing, as it removes
// an offloaded program only if there is none, yet the kernel announces it all the same.
void announce_change(const InterfaceRef& interface) {
  NetlinkRequest request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(interface.index)});
  const size_t xdp = request.begin_nest(IFLA_XDP);
  request.put_value<i32>(IFLA_XDP_FD, -1);
  request.put_value<i32>(IFLA_XDP_EXPECTED_FD, -1);
  request.put_value<u32>(IFLA_XDP_FLAGS, XDP_FLAGS_HW_MODE | XDP_FLAGS_REPLACE);
  request.end_nest(xdp);
  if (const auto announced = interface.network->request(request); !announced) {
    log::debug("could not announce a change to XDP: {}", announced.error().text());
  }
}

// As in the kernel, these come first and stay if XDP then fails.
Result<> make_other_changes(const InterfaceRef& interface, const NetlinkMessage& request) {
  const auto rest = TRY(without_xdp(request, interface.index));
  if (!rest) return {};
  RouteSocket socket = TRY(interface.network->open_route_socket());
  const Impersonation as_administrator(u64{1} << CAP_NET_ADMIN);
  return socket.request(*rest);
}

// For a caller without CAP_NET_ADMIN.
Result<> check_grant(const Tenants& tenants, const Call& call, const InterfaceRef& interface,
                     const NetlinkMessage& request) {
  TRY(tenants.require_granted(call, interface));
  if (TRY(without_xdp(request, interface.index))) {
    return fail(EPERM, "a grant allows no change to an interface but its XDP program");
  }
  return {};
}

Result<> set_xdp_on(const XdpSetter& setter, Call& call, const InterfaceRef& interface,
                    const NetlinkMessage& request, bool may_be_done,
                    const std::string& only_of_tenant) {
  const XdpAttribute xdp = TRY(parse_xdp_attribute(request));
  if (!xdp.fd) return {};
  const auto program = TRY(xdp_program_at(setter.handles, call, *xdp.fd));
  const auto expected = TRY(xdp_program_at(setter.handles, call, xdp.expected_fd));
  TRY(setter.attachments.change(interface, {.flags = xdp.flags,
                                            .program = program,
                                            .expected_program_id = expected ? expected->id() : 0,
                                            .may_be_done = may_be_done,
                                            .only_of_tenant = only_of_tenant}));
  announce_change(interface);
  return {};
}

}  // namespace

Result<bool> XdpSetter::leaves_to_kernel(Call& call, const ClientSocket& socket,
                                         const NetlinkMessage& request) const {
  const XdpAttribute xdp = TRY(parse_xdp_attribute(request));
  if (!xdp.fd) return false;
  if (*xdp.fd >= 0 && !TRY(handles.resolve_as<Program>(call.client, *xdp.fd))->has_fallen_back())
    return false;
  const auto programs = registry.all<Program>();
  if (std::none_of(programs.begin(), programs.end(),
                   [](const auto& one) { return one->has_fallen_back(); }))
    return false;
  const auto network = TRY(NetworkNamespace::open(share(TRY(socket.open_network_namespace()))));
  for (const Interface& target : TRY(targets_of(*network, request))) {
    if (attachments.find(network->id(), target.index)) return false;
    if (*xdp.fd < 0 && !registry.find<Program>(target.kernel_program_id)) return false;
  }
  TRY(gateway.pass(call, {static_cast<u32>(*xdp.fd), static_cast<u32>(xdp.expected_fd)}));
  return true;
}

Result<> XdpSetter::set(Call& call, const std::shared_ptr<NetworkNamespace>& network,
                        const NetlinkMessage& request, bool may_be_done) const {
  const bool is_administrator = TRY(call.client.capable_over(network->fd()->get(), CAP_NET_ADMIN));
  if (!is_administrator && !tenants.has_grant(call)) return fail(EPERM);
  for (const Interface& target : TRY(targets_of(*network, request))) {
    const InterfaceRef interface = {network, target.index};
    TRY(is_administrator ? make_other_changes(interface, request)
                         : check_grant(tenants, call, interface, request));
    TRY(set_xdp_on(*this, call, interface, request, may_be_done,
                   is_administrator ? "" : call.options.container));
  }
  return {};
}

}  // namespace xb::broker
