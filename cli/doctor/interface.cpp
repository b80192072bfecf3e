#include <linux/ethtool.h>
#include <linux/genetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <optional>

#include "base/bytes.hpp"
#include "base/fd.hpp"
#include "broker/network/netlink_message.hpp"
#include "cli/doctor/findings.hpp"
#include "cli/interfaces.hpp"

namespace xb::cli {
namespace {

using enum Finding::Grade;

// From linux/netdev.h, which came with Linux 6.3.
constexpr u8 kNetdevGetDevice = 1;
constexpr u16 kNetdevIfindex = 1;
constexpr u16 kNetdevXdpFeatures = 3;
constexpr u64 kFeatureBasicXdp = 1 << 0;
constexpr u64 kFeatureZeroCopy = 1 << 3;

// The most that fits one AF_XDP buffer, after the headroom and an Ethernet header with two tags.
constexpr int kLargestSingleBufferMtu = 4096 - 256 - 22;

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

std::optional<u64> xdp_features(u32 ifindex) {
  const auto family = ask_generic_netlink<u16>(
      {GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, bytes_of("netdev")},
      CTRL_ATTR_FAMILY_ID);
  if (!family) return std::nullopt;
  return ask_generic_netlink<u64>({*family, kNetdevGetDevice, kNetdevIfindex, bytes_of(ifindex)},
                                  kNetdevXdpFeatures);
}

class InterfaceExam {
 public:
  explicit InterfaceExam(std::string name) : name_(std::move(name)) {}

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
        name_ + " MTU", mtu <= kLargestSingleBufferMtu, std::to_string(mtu), note,
        fmt::format("{}, so a frame may span buffers; use Linux 6.6 or later and an xdp.frags "
                    "program, or `ip link set dev {} mtu 1500`",
                    mtu, name_));
  }

  [[nodiscard]] Finding vlan_tags() const {
    ethtool_value offloads{.cmd = ETHTOOL_GFLAGS};
    query(SIOCETHTOOL, &offloads);
    return judge(
        name_ + " VLAN", (offloads.data & ETH_FLAG_RXVLAN) == 0, "tags stay in the frame", note,
        fmt::format(
            "tags are offloaded, and so lost; for tagged traffic run `ethtool -K {} rxvlan off`",
            name_));
  }

  [[nodiscard]] Finding xdp(u32 ifindex) const {
    const std::string subject = name_ + " XDP";
    const std::optional<u64> features = xdp_features(ifindex);
    if (!features) {
      return {note, subject,
              "kernels before 6.3 do not tell; attach a program and see `xdp-broker status`"};
    }
    return judge(subject, (*features & kFeatureZeroCopy) != 0, "native, with zero-copy", note,
                 fmt::format("{}, and every frame is copied; for full speed use a NIC with "
                             "zero-copy, or a DPDK port",
                             (*features & kFeatureBasicXdp) != 0 ? "native" : "generic only"));
  }

 private:
  // What the driver does not answer stays zero.
  ifreq query(unsigned long request, void* data = nullptr) const {
    ifreq interface {};
    name_.copy(interface.ifr_name, IFNAMSIZ - 1);
    interface.ifr_data = static_cast<char*>(data);
    ::ioctl(socket_.get(), request, &interface);
    return interface;
  }

  std::string name_;
  Fd socket_{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
};

}  // namespace

Result<Findings> examine_interface(const std::string& name) {
  const u32 ifindex = TRY(find_interface(name));
  const InterfaceExam exam(name);
  return Findings{exam.driver(), exam.state(),     exam.queues(),
                  exam.mtu(),    exam.vlan_tags(), exam.xdp(ifindex)};
}

}  // namespace xb::cli
