#include "broker/ports/stand_ins.hpp"

#include <linux/if_link.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <thread>

#include "broker/common/file_watch.hpp"
#include "broker/common/kernel_program.hpp"
#include "broker/ports/sockets.hpp"
#include "broker/ports/steering_hook.hpp"
#include "broker/ports/taps.hpp"

namespace xb::broker {
namespace {

// Far from real ones, so that a bind() which we did not see finds no device.
constexpr u32 kFirstStandIn = 1U << 30;
constexpr u32 kMostStandIns = 1024;

std::string prefix_for(u32 ifindex) { return fmt::format("{:x}q", ifindex); }

Result<std::shared_ptr<NetworkNamespace>> create_namespace() {
  Result<Fd> created;
  std::thread([&] {
    created = checked(::unshare(CLONE_NEWNET), "create a network namespace").and_then([](int) {
      return open_file("/proc/thread-self/ns/net", O_RDONLY);
    });
  }).join();
  return NetworkNamespace::open(share(TRY(std::move(created))));
}

Result<SharedFd> create_shared_map(bpf_map_type type, const char* name, u32 entries) {
  return owned(::bpf_map_create(type, name, sizeof(u32), sizeof(u32), entries, nullptr), name)
      .map(share);
}

// The key is in r2.
assembly::Code redirect_by(const Fd& map) {
  using namespace assembly;
  return sequence(
      {set_map(r1, map.get()), set(r3, XDP_DROP), call(BPF_FUNC_redirect_map), return_r0()});
}

// See protocol::socket_label.
Result<Fd> load_receiving_program(const Fd& sockets) {
  using namespace assembly;
  const auto load_with = [&](const Code& restore_metadata) {
    const Code deliver = sequence({load(BPF_H, r7, r2, 0), load(BPF_H, r8, r2, 2), copy(r2, r8),
                                   add(r2, ETH_HLEN), call(BPF_FUNC_xdp_adjust_head),
                                   restore_metadata, copy(r2, r7), redirect_by(sockets)});
    return load_into_kernel(
        BPF_PROG_TYPE_XDP, "xb_to_socket",
        sequence({copy(r6, r1), load(BPF_W, r2, r1, offsetof(xdp_md, data)),
                  load(BPF_W, r3, r1, offsetof(xdp_md, data_end)), copy(r4, r2), add(r4, ETH_HLEN),
                  unless(r4, BPF_JGT, r3, deliver), set(r0, XDP_DROP), return_r0()}));
  };
  Result<Fd> program =
      load_with(sequence({copy(r1, r6), copy(r2, r8), instruction(BPF_ALU64 | BPF_NEG, r2, 0, 0, 0),
                          call(BPF_FUNC_xdp_adjust_meta)}));
  // A host that forbids metadata forbids it to clients too, so no frame has any.
  return program ? std::move(program) : load_with({});
}

Result<Fd> load_sending_program(const Fd& exits) {
  using namespace assembly;
  return load_into_kernel(
      BPF_PROG_TYPE_XDP, "xb_from_socket",
      sequence({load(BPF_W, r2, r1, offsetof(xdp_md, ingress_ifindex)), redirect_by(exits)}));
}

Result<> set_up(const InterfaceRef& device, bool up) {
  return device.network->request(
      NetlinkRequest(RTM_SETLINK, 0,
                     ifinfomsg{.ifi_index = static_cast<int>(device.index),
                               .ifi_flags = up ? u32{IFF_UP} : 0,
                               .ifi_change = IFF_UP}));
}

// With an address, it would send neighbour discovery onto the real wire.
Result<> silence_ipv6(const InterfaceRef& device) {
  NetlinkRequest request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(device.index)});
  const size_t families = request.begin_nest(IFLA_AF_SPEC);
  const size_t family = request.begin_nest(AF_INET6);
  request.put_value(IFLA_INET6_ADDR_GEN_MODE, u8{IN6_ADDR_GEN_MODE_NONE});
  request.end_nest(family);
  request.end_nest(families);
  const Result<> silenced = device.network->request(request);
  return silenced || silenced.error().code == EAFNOSUPPORT ? Result<>() : silenced;
}

}  // namespace

Result<StandIns> StandIns::create(const NetworkNamespace& clients) {
  StandIns made;
  made.id = clients.id();
  made.clients_network = clients.fd();
  made.sender = share(TRY(open_wire_socket(*TRY(create_namespace()))));
  made.sockets =
      TRY(create_shared_map(BPF_MAP_TYPE_XSKMAP, "xb_clients", protocol::kMostClientSockets + 1));
  made.exits = TRY(create_shared_map(BPF_MAP_TYPE_DEVMAP_HASH, "xb_exits", kMostStandIns));
  made.watch = share(TRY(create_file_watch()));
  return made;
}

Result<std::shared_ptr<NetworkNamespace>> StandIns::hidden_network() const {
  return NetworkNamespace::open(
      share(TRY(owned(::ioctl(sender->get(), SIOCGSKNS), "open the namespace of a socket"))));
}

Result<Fd> StandIns::create_socket(int type, int protocol) const {
  Fd socket;
  TRY(TRY(hidden_network())->run_inside([&]() -> Result<> {
    socket = Fd(::socket(AF_XDP, type | SOCK_CLOEXEC, protocol));
    return socket ? Result<>() : fail(errno);
  }));
  return socket;
}

Result<> StandIns::create_pair(u32 stand_in, const std::string& name) const {
  const auto hidden = TRY(hidden_network());
  const auto describe = [](NetlinkRequest& request) {
    request.put_value(IFLA_MTU, u32{ETH_MAX_MTU});
    request.put_value(IFLA_NUM_RX_QUEUES, u32{1});
    request.put_value(IFLA_NUM_TX_QUEUES, u32{1});
  };
  NetlinkRequest request(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL,
                         ifinfomsg{.ifi_index = static_cast<int>(stand_in)});
  describe(request);
  const size_t link = request.begin_nest(IFLA_LINKINFO);
  request.put(IFLA_INFO_KIND, "veth");
  const size_t data = request.begin_nest(IFLA_INFO_DATA);
  const size_t peer = request.begin_nest(VETH_INFO_PEER);
  request.append(bytes_of(ifinfomsg{.ifi_index = static_cast<int>(entrance_of(stand_in))}));
  describe(request);
  for (const size_t nest : {peer, data, link}) request.end_nest(nest);
  TRY(hidden->request(request));

  const InterfaceRef bound{hidden, stand_in};
  const InterfaceRef entrance{hidden, entrance_of(stand_in)};
  TRY(set_kernel_xdp(bound, TRY(load_receiving_program(*sockets)).get(), XDP_FLAGS_SKB_MODE));
  TRY(set_kernel_xdp(entrance, TRY(load_sending_program(*exits)).get(), XDP_FLAGS_SKB_MODE));
  TRY(silence_ipv6(bound));
  TRY(silence_ipv6(entrance));
  TRY(set_up(entrance, true));
  // Last, so that nobody finds one that is half made.
  NetlinkRequest naming(RTM_SETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(stand_in)});
  naming.put(IFLA_IFNAME, name);
  return hidden->request(naming);
}

Result<u32> StandIns::provide(const InterfaceRef& interface, u32 queue) const {
  const auto hidden = TRY(hidden_network());
  const std::string name = fmt::format("{}{:x}", prefix_for(interface.index), queue);
  u32 stand_in = hidden->interface_named(name).value_or(Interface{}).index;
  if (stand_in == 0) {
    const std::vector<Interface> present = TRY(hidden->interfaces());
    if (present.size() > 2 * kMostStandIns)
      return fail(ENOMEM, "the AF_XDP sockets of a namespace can use {} queues", kMostStandIns);
    stand_in = kFirstStandIn;
    for (const Interface& other : present) stand_in = std::max(stand_in, other.index + 1);
    TRY(create_pair(stand_in, name));
  }
  const u32 entrance = entrance_of(stand_in);
  TRY(interface.network->run_inside([&]() -> Result<> {
    if (::bpf_map_update_elem(exits->get(), &entrance, &interface.index, BPF_ANY) == 0) return {};
    return fail_errno("connect an AF_XDP socket to its interface");
  }));
  const Interface real = TRY(interface.network->interface(interface.index));
  TRY(set_up({hidden, stand_in}, (real.flags & IFF_UP) != 0));
  return stand_in;
}

Result<> StandIns::admit(u32 number, const Fd& socket) const {
  const int fd = socket.get();
  return ::bpf_map_update_elem(sockets->get(), &number, &fd, BPF_ANY) == 0 ? Result<>()
                                                                           : fail(errno);
}

Result<> StandIns::follow(const InterfaceRef& interface) const {
  const Result<Interface> real = interface.network->interface(interface.index);
  if (!real && real.error().code != ENODEV) return fail(real.error());
  const auto hidden = TRY(hidden_network());
  for (const Interface& stand_in : TRY(hidden->interfaces())) {
    if (!stand_in.name.starts_with(prefix_for(interface.index))) continue;
    const InterfaceRef device{hidden, stand_in.index};
    TRY(real ? set_up(device, (real->flags & IFF_UP) != 0) : delete_interface(device));
  }
  return {};
}

}  // namespace xb::broker
