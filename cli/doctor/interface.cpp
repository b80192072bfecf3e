#include <linux/ethtool.h>
#include <linux/genetlink.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/xdp_diag.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <optional>

#include "base/bytes.hpp"
#include "base/files.hpp"
#include "base/kernel_version.hpp"
#include "broker/network/ethtool.hpp"
#include "broker/ports/receivers.hpp"
#include "broker/ports/steering_hook.hpp"
#include "cli/doctor/findings.hpp"
#include "cli/interfaces.hpp"

namespace xb::cli {
namespace {

using enum Finding::Grade;

// From linux/netdev.h, which came with Linux 6.3.
constexpr u8 kNetdevGetDevice = 1;
constexpr u16 kNetdevIfindex = 1;
constexpr u16 kNetdevXdpFeatures = 3;
constexpr u16 kNetdevZeroCopySegments = 4;
constexpr u64 kFeatureBasicXdp = 1 << 0;
constexpr u64 kFeatureZeroCopy = 1 << 3;
constexpr u64 kFeatureFragments = 1 << 5;

struct GenericQuestion {
  u16 family;
  u8 command;
  u16 attribute;
  ByteView value;
};

// One attribute of the answer to a generic netlink request.
template <typename T>
std::optional<T> ask_generic_netlink(const GenericQuestion& question, u16 wanted) {
  broker::NetlinkRequest request(question.family, 0, genlmsghdr{question.command, 1});
  request.put(question.attribute, question.value);
  const Fd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC));
  if (::send(socket.get(), request.bytes().data(), request.bytes().size(), 0) < 0)
    return std::nullopt;
  Bytes datagram(8192);
  datagram.resize(std::max<ssize_t>(0, ::recv(socket.get(), datagram.data(), datagram.size(), 0)));
  const std::vector<broker::NetlinkMessage> replies = broker::split_messages(datagram);
  if (replies.empty() || replies.front().type() != question.family) return std::nullopt;
  return replies.front().attributes<genlmsghdr>().value<T>(wanted);
}

template <typename T>
std::optional<T> ask_about_device(u32 ifindex, u16 wanted) {
  const auto family = ask_generic_netlink<u16>(
      {GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, bytes_of("netdev")},
      CTRL_ATTR_FAMILY_ID);
  if (!family) return std::nullopt;
  return ask_generic_netlink<T>({*family, kNetdevGetDevice, kNetdevIfindex, bytes_of(ifindex)},
                                wanted);
}

std::optional<u64> xdp_features(u32 ifindex) {
  return ask_about_device<u64>(ifindex, kNetdevXdpFeatures);
}

// Nothing if the kernel does not tell.
std::optional<u32> count_xdp_sockets(u32 ifindex) {
  u32 count = 0;
  const broker::NetlinkRequest list(
      SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
      xdp_diag_req{.sdiag_family = AF_XDP, .xdiag_show = XDP_SHOW_INFO});
  auto socket = broker::RouteSocket::open(NETLINK_SOCK_DIAG);
  const bool listed = socket && socket->request(list, [&](const broker::NetlinkMessage& each) {
    const auto bound = each.attributes<xdp_diag_msg>().value<xdp_diag_info>(XDP_DIAG_INFO);
    if (bound && bound->ifindex == ifindex) ++count;
  });
  return listed ? std::optional(count) : std::nullopt;
}

bool has_xdp_socket(const broker::NetworkNamespace& network, const broker::Interface& details) {
  if (const std::optional<u32> count = count_xdp_sockets(details.index)) return *count != 0;
  const bool may_probe =
      !details.kind.empty() ||
      (xdp_features(details.index).value_or(kFeatureZeroCopy) & kFeatureZeroCopy) == 0;
  return may_probe && broker::has_bound_queue(network, details).value_or(false);
}

bool is_steered(const broker::Interface& details) {
  return details.kernel_program_id != 0 &&
         broker::may_be_steering_program(details.kernel_program_id);
}

class InterfaceExam {
 public:
  InterfaceExam(const broker::NetworkNamespace& network, const broker::Interface& details)
      : network_(network),
        details_(details),
        name_(details.name),
        master_(network.interface(details.master).value_or(broker::Interface())) {
    if (const auto tool = broker::Ethtool::open(network, details)) {
      features_ = tool->features().value_or(features_);
    }
  }

  [[nodiscard]] Finding hook() const {
    const std::string subject = name_ + " hook";
    if (is_steered(details_)) return {ok, subject, "xdp-broker has it"};
    if (details_.kernel_program_id != 0) {
      return {problem, subject,
              fmt::format("the kernel runs program {} there; remove it the way it came, such as by "
                          "`ip link set dev {} xdp off`",
                          details_.kernel_program_id, name_)};
    }
    if (is_steered(master_)) return {ok, subject, "xdp-broker has it, through " + master_.name};
    if (master_.kernel_program_id != 0) {
      return {problem, subject,
              fmt::format("{} above it has a program; remove that first", master_.name)};
    }
    return judge(subject, !has_xdp_socket(network_, details_), "free", problem,
                 "another program's AF_XDP socket is bound to it; stop that program");
  }

  [[nodiscard]] Finding large_receive() const {
    return judge(
        name_ + " LRO", !feature("rx-lro").is_on, "off", note,
        fmt::format("on, and many drivers then refuse XDP; run `ethtool -K {} lro off`", name_));
  }

  [[nodiscard]] Finding driver() const {
    const u16 type = query(SIOCGIFHWADDR).ifr_hwaddr.sa_family;
    ethtool_drvinfo about{.cmd = ETHTOOL_GDRVINFO};
    query(SIOCETHTOOL, &about);
    return judge(name_ + " driver", type == ARPHRD_ETHER || type == ARPHRD_LOOPBACK,
                 about.driver[0] != '\0' ? about.driver : "built in", problem,
                 "not Ethernet, so it cannot be a port; choose the interface beneath it");
  }

  [[nodiscard]] Finding state() const {
    const int flags = query(SIOCGIFFLAGS).ifr_flags;
    return judge(name_ + " state", (flags & IFF_RUNNING) != 0, "up", note,
                 (flags & IFF_UP) != 0 ? "no carrier; check the cable or the peer"
                                       : fmt::format("down; run `ip link set dev {} up`", name_));
  }

  [[nodiscard]] Finding queues() const {
    ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
    query(SIOCETHTOOL, &channels);
    const u32 count = std::max(1U, channels.combined_count + channels.rx_count);
    const long cpus = ::sysconf(_SC_NPROCESSORS_ONLN);
    return judge(
        name_ + " queues", count <= cpus, fmt::format("{} for receiving", count), note,
        fmt::format("{} for {} CPUs, and each takes buffers; use fewer with `ethtool -L {}`", count,
                    cpus, name_));
  }

  [[nodiscard]] Finding mtu() const {
    const int mtu = query(SIOCGIFMTU).ifr_mtu;
    return judge(
        name_ + " MTU", mtu <= static_cast<int>(broker::kLargestOneBufferMtu), std::to_string(mtu),
        note,
        fmt::format("{}, so a frame may span buffers; use Linux 6.6 or later and an xdp.frags "
                    "program, or `ip link set dev {} mtu 1500`",
                    mtu, name_));
  }

  [[nodiscard]] Finding vlan_tags() const {
    const std::string subject = name_ + " VLAN";
    const broker::Ethtool::Feature stripping = feature("rx-vlan-hw-parse");
    if (details_.kind.empty() && stripping.is_on) {
      return judge(subject, stripping.can_change,
                   "tags stay in the frame while a program is attached", note,
                   "the driver always strips tags, and they are lost; attach to the VLAN instead");
    }
    if (details_.kind == "veth" && kernel_is_at_least(6, 8)) {
      return {ok, subject, "tags reach the stack"};
    }
    if (details_.kind == "veth") {
      return judge(
          subject, !stripping.is_on, "tags stay in the frame, if its peer has txvlan off", note,
          fmt::format("tags are offloaded, and so lost; for tagged traffic turn txvlan off "
                      "on its peer and run `ethtool -K {} rxvlan off`",
                      name_));
    }
    return judge(subject, details_.kind != "bridge", "tags stay in the frame", note,
                 "tags are lost on a bridge; for tagged traffic attach to its ports");
  }

  [[nodiscard]] Finding xdp() const {
    const std::string subject = name_ + " XDP";
    const std::optional<u64> features = xdp_features(details_.index);
    if (!features) {
      return {note, subject,
              "kernels before 6.3 do not tell; attach a program and see `xdp-broker status`"};
    }
    if (details_.kind == "bond") {
      return judge(subject, (*features & kFeatureBasicXdp) != 0, "native, on each slave", note,
                   "only with `xdpgeneric`, since it has no slave, or a mode or slave without XDP");
    }
    if (details_.mtu > broker::kLargestOneBufferMtu && (*features & kFeatureBasicXdp) != 0) {
      const std::string cure = fmt::format("run `ip link set dev {} mtu 1500`", name_);
      if ((*features & kFeatureFragments) == 0) {
        return {problem, subject, "the driver has no XDP at this MTU; " + cure};
      }
      if (ask_about_device<u32>(details_.index, kNetdevZeroCopySegments) == 1U) {
        return {note, subject, "native, but at this MTU every frame is copied; " + cure};
      }
    }
    return judge(subject, (*features & kFeatureZeroCopy) != 0, "native, with zero-copy", note,
                 fmt::format("{}, and every frame is copied; for full speed use a NIC with "
                             "zero-copy, or a DPDK port",
                             (*features & kFeatureBasicXdp) != 0 ? "native" : "generic only"));
  }

 private:
  [[nodiscard]] broker::Ethtool::Feature feature(const std::string& name) const {
    return features_.contains(name) ? features_.at(name) : broker::Ethtool::Feature();
  }

  // What the driver does not answer stays zero.
  ifreq query(unsigned long request, void* data = nullptr) const {
    ifreq interface {};
    name_.copy(interface.ifr_name, IFNAMSIZ - 1);
    interface.ifr_data = static_cast<char*>(data);
    ::ioctl(socket_.get(), request, &interface);
    return interface;
  }

  const broker::NetworkNamespace& network_;
  broker::Interface details_;
  std::string name_;
  broker::Interface master_;
  std::map<std::string, broker::Ethtool::Feature> features_;
  Fd socket_{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
};

}  // namespace

Result<Findings> examine_interface(const std::string& name) {
  const u32 ifindex = TRY(find_interface(name));
  const auto network =
      TRY(broker::NetworkNamespace::open(share(TRY(open_file("/proc/self/ns/net", O_RDONLY)))));
  const broker::Interface details = TRY(network->interface(ifindex));
  const InterfaceExam exam(*network, details);
  Findings findings{exam.driver(), exam.state(), exam.hook(), exam.mtu()};
  // A bond's sockets are on its slaves.
  std::vector<broker::Interface> receivers;
  if (details.kind == "bond") {
    findings.push_back(exam.xdp());
  } else {
    receivers.push_back(details);
  }
  if (broker::runs_xdp_on_slaves(*network, details)) {
    for (const broker::Interface& other : TRY(network->interfaces())) {
      if (other.master == ifindex) receivers.push_back(other);
    }
  }
  for (const broker::Interface& receiver : receivers) {
    const InterfaceExam part(*network, receiver);
    if (receiver.index != ifindex) findings.push_back(part.hook());
    findings.insert(findings.end(),
                    {part.queues(), part.large_receive(), part.vlan_tags(), part.xdp()});
  }
  return findings;
}

}  // namespace xb::cli
