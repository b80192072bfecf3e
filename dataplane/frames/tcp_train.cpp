#include "dataplane/frames/tcp_train.hpp"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

namespace xb::dataplane {
namespace {

constexpr u32 kMaxTrainSize = 0xffff;

template <typename T>
T& header_at(u8* frame, u32 offset) {
  return *reinterpret_cast<T*>(frame + offset);
}

// Headers follow the 14 bytes of Ethernet, or lie wherever a program has moved them.
struct [[gnu::packed, gnu::may_alias]] Ipv4 {
  iphdr header;
};
struct [[gnu::packed, gnu::may_alias]] Ipv6 {
  ip6_hdr header;
};
struct [[gnu::packed, gnu::may_alias]] Tcp {
  tcphdr header;
};

}  // namespace

TcpTrain::TcpTrain(Packet& first, const Transport& transport)
    : first_(first),
      transport_(transport),
      headers_size_(transport.offset + transport.header_size),
      segment_size_(transport.length - transport.header_size),
      payload_size_(segment_size_) {
  const bool is_plain = transport.protocol == IPPROTO_TCP &&
                        (first.partial_checksum ? transport.partial : first.gro) &&
                        !transport.tunnelled && headers_size_ <= sizeof(Headers);
  if (!is_plain) return;
  last_flags_ = header_at<Tcp>(first.linear_part().data(), transport.offset).header.th_flags;
  if (first.linear_size() <= transport.network_offset + first.frame.mtu) {
    fixed_headers_ = fixed_headers_of(first);
  }
}

std::optional<TcpTrain::Headers> TcpTrain::fixed_headers_of(const Packet& packet) const {
  const ByteView bytes = packet.linear_part();
  if (packet.partial_checksum != first_.partial_checksum || packet.frame.fragment_count != 0 ||
      bytes.size() <= headers_size_) {
    return std::nullopt;
  }
  Headers headers{};
  std::memcpy(headers.data(), bytes.data(), headers_size_);
  const u32 network = transport_.network_offset;
  if (transport_.ipv6) {
    auto& ip = header_at<Ipv6>(headers.data(), network);
    if (network + sizeof(ip) + ntohs(ip.header.ip6_plen) != bytes.size()) return std::nullopt;
    ip.header.ip6_plen = 0;
  } else {
    auto& ip = header_at<Ipv4>(headers.data(), network);
    // The stack will see only the checksum that we write, so it must not hide a wrong one.
    if (network + ntohs(ip.header.tot_len) != bytes.size() ||
        sum_of(bytes.subspan(network, transport_.offset - network)) != 0xffff) {
      return std::nullopt;
    }
    ip.header.tot_len = ip.header.id = ip.header.check = 0;
  }
  auto& tcp = header_at<Tcp>(headers.data(), transport_.offset);
  if ((tcp.header.th_flags & ~TH_PUSH) != TH_ACK) return std::nullopt;
  tcp.header.th_seq = tcp.header.th_sum = tcp.header.th_flags = 0;
  return headers;
}

u16 TcpTrain::pseudo_header_sum(u32 payload_size) const {
  const ByteView network = first_.linear_part().subspan(transport_.network_offset);
  const ByteView addresses = transport_.ipv6
                                 ? network.subspan(offsetof(ip6_hdr, ip6_src), 2 * sizeof(in6_addr))
                                 : network.subspan(offsetof(iphdr, saddr), 2 * sizeof(in_addr));
  const std::array<u16, 3> terms{sum_of(addresses), htons(IPPROTO_TCP),
                                 htons(transport_.header_size + payload_size)};
  return sum_of(contents_of(terms));
}

bool TcpTrain::has_right_checksum(const Packet& segment) const {
  const std::array<u16, 2> terms{pseudo_header_sum(segment.linear_size() - headers_size_),
                                 sum_of(segment.linear_part().subspan(transport_.offset))};
  return sum_of(contents_of(terms)) == 0xffff;
}

// A router splits the train again and counts the ids up, which matters if it may be fragmented.
bool TcpTrain::keeps_its_ip_id(const Packet& next) const {
  if (transport_.ipv6) return true;
  const auto& first = header_at<Ipv4>(first_.linear_part().data(), transport_.network_offset);
  const auto& ip = header_at<Ipv4>(next.linear_part().data(), transport_.network_offset);
  const u16 step = ntohs(ip.header.id) - ntohs(first.header.id);
  return (ntohs(ip.header.frag_off) & IP_DF) != 0 || step == payload_size_ / segment_size_;
}

ByteSpan TcpTrain::append(const Packet& next) {
  if (!fixed_headers_ || last_flags_ != TH_ACK || payload_size_ % segment_size_ != 0 ||
      fixed_headers_of(next) != fixed_headers_) {
    return {};
  }
  const ByteSpan payload = next.linear_part().subspan(headers_size_);
  const auto& first = header_at<Tcp>(first_.linear_part().data(), transport_.offset);
  const auto& tcp = header_at<Tcp>(next.linear_part().data(), transport_.offset);
  if (payload.size() > segment_size_ ||
      headers_size_ + payload_size_ + payload.size() > kMaxTrainSize ||
      ntohl(tcp.header.th_seq) - ntohl(first.header.th_seq) != payload_size_) {
    return {};
  }
  const bool is_second = payload_size_ == segment_size_;
  if (!first_.partial_checksum && (!keeps_its_ip_id(next) || !has_right_checksum(next) ||
                                   (is_second && !has_right_checksum(first_)))) {
    return {};
  }
  payload_size_ += payload.size();
  last_flags_ = tcp.header.th_flags;
  return payload;
}

void TcpTrain::seal() const {
  u8* frame = first_.linear_part().data();
  const u32 network = transport_.network_offset;
  const u32 network_length = headers_size_ - network + payload_size_;
  if (transport_.ipv6) {
    header_at<Ipv6>(frame, network).header.ip6_plen = htons(network_length - sizeof(ip6_hdr));
  } else {
    auto& ip = header_at<Ipv4>(frame, network);
    ip.header.tot_len = htons(network_length);
    ip.header.check = 0;
    ip.header.check = ~sum_of({frame + network, transport_.offset - network});
  }
  auto& tcp = header_at<Tcp>(frame, transport_.offset);
  tcp.header.th_flags = last_flags_;
  tcp.header.th_sum = pseudo_header_sum(payload_size_);
}

}  // namespace xb::dataplane
