#include "dataplane/frames/checksum.hpp"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

namespace xb::dataplane {
namespace {

constexpr u16 kVxlanPort = 4789;
constexpr u16 kLinuxVxlanPort = 8472;
constexpr u16 kGenevePort = 6081;
constexpr u32 kMaxHeaders = 12;

// Sums are in network byte order throughout.
u16 fold(u64 sum) {
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return sum;
}

// Steps inwards through the headers of a frame. Each step returns false where the walk ends.
class HeaderWalk {
 public:
  explicit HeaderWalk(const Packet& packet) : bytes_(packet.linear_part()), end_(packet.size()) {}

  std::optional<Transport> find() {
    for (u32 headers = 0; headers < kMaxHeaders && step(); ++headers) {
    }
    return found_;
  }

 private:
  template <typename Header>
  bool read(Header& header) const {
    if (at_ + sizeof(header) > std::min<size_t>(bytes_.size(), end_)) return false;
    std::memcpy(&header, &bytes_[at_], sizeof(header));
    return true;
  }

  bool step() {
    switch (type_) {
      case ETH_P_TEB:
        return skip_link_header(ETH_HLEN);
      case ETH_P_8021Q:
      case ETH_P_8021AD:
        return skip_link_header(4);
      case ETH_P_IP:
        return enter_ipv4() && enter_payload();
      case ETH_P_IPV6:
        return enter_ipv6() && enter_payload();
      default:
        return false;
    }
  }

  // Such a header ends in the type of the next.
  bool skip_link_header(u32 size) {
    u16 type = 0;
    at_ += size - sizeof(type);
    return read(type) && advance(sizeof(type), ntohs(type));
  }

  bool advance(u32 size, u16 next_type) {
    at_ += size;
    type_ = next_type;
    return true;
  }

  bool enter_ipv4() {
    iphdr ip{};
    if (!read(ip) || ip.ihl < 5 || (ntohs(ip.frag_off) & (IP_MF | IP_OFFMASK)) != 0) return false;
    address_sum_ = u64{ip.saddr} + ip.daddr;
    return enter_network(ip.ihl * 4, ntohs(ip.tot_len), ip.protocol);
  }

  bool enter_ipv6() {
    ip6_hdr ip{};
    if (!read(ip)) return false;
    address_sum_ = sum_of(bytes_of(ip.ip6_src)) + sum_of(bytes_of(ip.ip6_dst));
    if (!enter_network(sizeof(ip), sizeof(ip) + ntohs(ip.ip6_plen), ip.ip6_nxt)) return false;
    while (current_.protocol == IPPROTO_HOPOPTS || current_.protocol == IPPROTO_DSTOPTS ||
           current_.protocol == IPPROTO_ROUTING) {
      ip6_ext extension{};
      if (!read(extension)) return false;
      current_.protocol = extension.ip6e_nxt;
      at_ += (extension.ip6e_len + 1) * 8;
    }
    return true;
  }

  bool enter_network(u32 header_size, u32 length, u8 protocol) {
    if (at_ + length > end_) return false;
    current_ = {.network_offset = at_,
                .protocol = protocol,
                .ipv6 = type_ == ETH_P_IPV6,
                .tunnelled = current_.network_offset != 0};
    end_ = at_ + length;
    at_ += header_size;
    return true;
  }

  bool enter_payload() {
    switch (current_.protocol) {
      case IPPROTO_IPIP:
        return advance(0, ETH_P_IP);
      case IPPROTO_IPV6:
        return advance(0, ETH_P_IPV6);
      case IPPROTO_GRE:
        return skip_gre();
      case IPPROTO_UDP:
        return enter_udp();
      case IPPROTO_TCP:
        note_tcp();
        return false;
      default:
        return false;
    }
  }

  bool skip_gre() {
    // The checksum, key and sequence flags each announce four more bytes.
    constexpr u16 kOptionalFields = 0xb000;
    u16 flags_and_type[2];
    return read(flags_and_type) &&
           advance(4 + 4 * __builtin_popcount(ntohs(flags_and_type[0]) & kOptionalFields),
                   ntohs(flags_and_type[1]));
  }

  void note_tcp() {
    tcphdr tcp{};
    if (!read(tcp) || tcp.doff < 5) return;
    const u32 size = tcp.doff * 4;
    if (at_ + size <= std::min<size_t>(bytes_.size(), end_)) {
      note(size, offsetof(tcphdr, check), tcp.check);
    }
  }

  bool enter_udp() {
    udphdr udp{};
    if (!read(udp)) return false;
    note(sizeof(udp), offsetof(udphdr, check), udp.check);
    if (current_.partial) return false;
    at_ += sizeof(udp);
    const u16 port = ntohs(udp.dest);
    if (port == kVxlanPort || port == kLinuxVxlanPort) return advance(8, ETH_P_TEB);
    u8 geneve[4];
    return port == kGenevePort && read(geneve) &&
           advance(8 + (geneve[0] & 0x3f) * 4, geneve[2] << 8 | geneve[3]);
  }

  void note(u32 header_size, u32 checksum_offset, u16 checksum) {
    current_.offset = at_;
    current_.header_size = header_size;
    current_.length = end_ - at_;
    current_.checksum_offset = checksum_offset;
    current_.partial =
        checksum == fold(address_sum_ + htons(current_.protocol) + htons(current_.length));
    if (current_.partial || !found_) found_ = current_;
  }

  ByteView bytes_;
  u32 at_ = 0;
  u32 end_;
  u16 type_ = ETH_P_TEB;
  u64 address_sum_ = 0;
  Transport current_;
  std::optional<Transport> found_;
};

u16 sum_of_range(const Packet& packet, size_t offset, size_t length) {
  u64 sum = 0;
  size_t summed = 0;
  packet.for_each_part([&](ByteView part) {
    const size_t skipped = std::min(offset, part.size());
    offset -= skipped;
    part = part.subspan(skipped, std::min(part.size() - skipped, length - summed));
    // A part that starts at an odd offset has its bytes in the other halves of the words.
    sum += summed % 2 == 0 ? sum_of(part) : __builtin_bswap16(sum_of(part));
    summed += part.size();
  });
  return fold(sum);
}

}  // namespace

u16 sum_of(ByteView bytes) {
  u64 sum = 0;
  size_t at = 0;
  for (; at + sizeof(u32) <= bytes.size(); at += sizeof(u32)) {
    u32 word = 0;
    std::memcpy(&word, &bytes[at], sizeof(word));
    sum += word;
  }
  u32 rest = 0;
  std::memcpy(&rest, bytes.data() + at, bytes.size() - at);
  return fold(sum + rest);
}

std::optional<Transport> find_transport(const Packet& packet) { return HeaderWalk(packet).find(); }

bool has_partial_checksum(const Packet& packet) {
  const std::optional<Transport> transport = find_transport(packet);
  return transport && transport->partial;
}

void finish_checksum(Packet& packet) {
  packet.partial_checksum = false;
  const std::optional<Transport> transport = find_transport(packet);
  if (!transport || !transport->partial) return;
  u16 checksum = ~sum_of_range(packet, transport->offset, transport->length);
  // To UDP, zero means that there is no checksum.
  if (checksum == 0 && transport->protocol == IPPROTO_UDP) checksum = 0xffff;
  std::memcpy(&packet.linear_part()[transport->offset + transport->checksum_offset], &checksum,
              sizeof(checksum));
}

}  // namespace xb::dataplane
