#include <netinet/in.h>

#include <deque>

#include "base/versions/catch.hpp"
#include "dataplane/frames/low_memory.hpp"
#include "dataplane/frames/tcp_train.hpp"

namespace xb::dataplane {
namespace {

constexpr u8 kAck = 0x10;
constexpr u8 kPush = 0x08;

Bytes operator+(Bytes left, const Bytes& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Bytes big_endian(size_t value) { return {static_cast<u8>(value >> 8), static_cast<u8>(value)}; }

// As RFC 1071 defines it, in host order.
u16 plain_sum(const Bytes& bytes) {
  u32 sum = 0;
  for (size_t at = 0; at < bytes.size(); ++at) sum += at % 2 == 0 ? bytes[at] << 8 : bytes[at];
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return sum;
}

Bytes addresses(bool ipv6) { return Bytes(ipv6 ? 16 : 4, 0xfe) + Bytes(ipv6 ? 16 : 4, 0xa7); }

Bytes ethernet(u16 type, const Bytes& payload) { return Bytes(12, 2) + big_endian(type) + payload; }

Bytes ip_packet(bool ipv6, u8 protocol, const Bytes& payload) {
  if (ipv6) {
    return Bytes{0x60, 0, 0, 0} + big_endian(payload.size()) + Bytes{protocol, 64} +
           addresses(true) + payload;
  }
  const Bytes start =
      Bytes{0x45, 0} + big_endian(20 + payload.size()) + Bytes{0, 0, 0x40, 0, 64, protocol};
  return start + big_endian(~plain_sum(start + addresses(false))) + addresses(false) + payload;
}

struct Segment {
  bool ipv6 = false;
  u8 protocol = IPPROTO_TCP;
  u16 sequence = 0;
  size_t size = 100;
  u8 flags = kAck;
  u16 port = 80;
  bool partial = true;

  [[nodiscard]] Bytes transport() const {
    const bool tcp = protocol == IPPROTO_TCP;
    const Bytes before =
        big_endian(5000) + big_endian(port) +
        (tcp ? Bytes(2) + big_endian(sequence) + Bytes{0, 0, 0, 1, 0x50, flags, 9, 9}
             : big_endian(8 + size));
    Bytes after(tcp ? 2 : 0);
    for (size_t at = 0; at < size; ++at) after.push_back((sequence + at) * 7);
    const Bytes pseudo_header =
        addresses(ipv6) + big_endian(protocol) + big_endian(before.size() + 2 + after.size());
    const u16 checksum =
        partial ? plain_sum(pseudo_header) : ~plain_sum(pseudo_header + before + after);
    return before + big_endian(checksum) + after;
  }
  [[nodiscard]] Bytes packet() const { return ip_packet(ipv6, protocol, transport()); }
  [[nodiscard]] Bytes frame() const { return ethernet(ipv6 ? 0x86dd : 0x0800, packet()); }
};

class Frames {
 public:
  // What lies beyond `linear_size` becomes a fragment.
  Packet& add(const Bytes& bytes, u32 linear_size = ~0U) {
    const u32 data = memory_.address() + packets_.size() * 2 * kPageSize + runtime::kXdpHeadroom;
    std::memcpy(runtime::frame_pointer(data), bytes.data(), bytes.size());
    const u32 size = bytes.size();
    Packet& packet = packets_.emplace_back();
    packet.reset(data, std::min(size, linear_size), data + kPageSize, nullptr);
    if (size > linear_size) packet.append({data + linear_size, size - linear_size});
    packet.frame.mtu = 1500;
    packet.partial_checksum = has_partial_checksum(packet);
    return packet;
  }

 private:
  LowMemory memory_ = LowMemory::anonymous(2 << 20).value();
  std::deque<Packet> packets_;
};

Bytes contents(const Packet& packet) {
  Bytes bytes(packet.size());
  packet.copy_out(0, bytes);
  return bytes;
}

Bytes in_udp(u16 port, const Bytes& payload) {
  const Bytes udp = big_endian(1) + big_endian(port) + big_endian(8 + payload.size()) + Bytes(2);
  return ethernet(0x0800, ip_packet(false, IPPROTO_UDP, udp + payload));
}

std::vector<Bytes> every_framing(const Segment& segment) {
  const Bytes type = big_endian(segment.ipv6 ? 0x86dd : 0x0800);
  return {
      segment.frame(),
      segment.frame() + Bytes(5, 0xee),
      ethernet(0x8100, Bytes{0, 7} + type + segment.packet()),
      ethernet(0x0800,
               ip_packet(false, segment.ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP, segment.packet())),
      ethernet(0x86dd,
               ip_packet(true, IPPROTO_GRE, Bytes{0x20, 0} + type + Bytes(4) + segment.packet())),
      in_udp(4789, Bytes(8) + segment.frame()),
      in_udp(6081, Bytes{1, 0, 0x65, 0x58} + Bytes(8) + segment.frame()),
  };
}

}  // namespace

TEST_CASE("a partial checksum is recognised and finished") {
  Segment segment{.ipv6 = GENERATE(false, true),
                  .protocol = GENERATE(u8{IPPROTO_TCP}, u8{IPPROTO_UDP}),
                  .size = GENERATE(0U, 1U, 1001U)};
  const std::vector<Bytes> partial = every_framing(segment);
  segment.partial = false;
  const std::vector<Bytes> complete = every_framing(segment);
  Frames frames;
  for (size_t framing = 0; framing < partial.size(); ++framing) {
    for (const u32 linear_size : {200, 201, 2000}) {
      CAPTURE(framing, linear_size);
      CHECK_FALSE(frames.add(complete[framing], linear_size).partial_checksum);
      Packet& packet = frames.add(partial[framing], linear_size);
      CHECK(packet.partial_checksum);
      finish_checksum(packet);
      CHECK(contents(packet) == complete[framing]);
    }
  }
}

TEST_CASE("a frame that is cut short has no transport header") {
  for (const Bytes& whole : every_framing({.size = 3})) {
    Frames frames;
    for (size_t size = 1; size + 5 < whole.size(); ++size) {
      CHECK_FALSE(find_transport(frames.add(Bytes(whole.begin(), whole.begin() + size))));
    }
  }
}

TEST_CASE("a train of segments reads as the packet that they were cut from") {
  const bool ipv6 = GENERATE(false, true);
  Frames frames;
  Packet& first = frames.add(Segment{.ipv6 = ipv6}.frame());
  TcpTrain train(first, *find_transport(first));
  Bytes rest;
  for (const Segment& next :
       {Segment{.ipv6 = ipv6, .sequence = 100},
        Segment{.ipv6 = ipv6, .sequence = 200, .size = 33, .flags = kAck | kPush}}) {
    const ByteSpan payload = train.append(frames.add(next.frame()));
    rest.insert(rest.end(), payload.begin(), payload.end());
  }
  CHECK(train.append(frames.add(Segment{.ipv6 = ipv6, .sequence = 233}.frame())).empty());
  train.seal();
  CHECK(train.segment_size() == 100);
  CHECK(contents(first) + rest ==
        Segment{.ipv6 = ipv6, .size = 233, .flags = kAck | kPush}.frame());
}

TEST_CASE("a train takes only the segment that continues it") {
  Frames frames;
  Packet& first = frames.add(Segment().frame());
  TcpTrain train(first, *find_transport(first));
  Bytes bad_header = Segment{.sequence = 100}.frame();
  bad_header[24] ^= 1;
  for (const Bytes& other :
       {Segment{.sequence = 101}.frame(), Segment{.sequence = 100, .size = 101}.frame(),
        Segment{.sequence = 100, .size = 0}.frame(),
        Segment{.sequence = 100, .flags = kAck | 1}.frame(),
        Segment{.sequence = 100, .port = 81}.frame(),
        Segment{.sequence = 100, .partial = false}.frame(),
        Segment{.ipv6 = true, .sequence = 100}.frame(), Segment{.sequence = 100}.frame() + Bytes(1),
        bad_header}) {
    CHECK(train.append(frames.add(other)).empty());
  }
  CHECK(train.append(frames.add(Segment{.sequence = 100}.frame())).size() == 100);
}

TEST_CASE("segments from a wire are joined only with GRO, and only if their checksums are right") {
  const bool ipv6 = GENERATE(false, true);
  const auto [gro, damaged] =
      GENERATE(table<bool, int>({{true, -1}, {false, -1}, {true, 0}, {true, 1}}));
  Frames frames;
  const auto from_wire = [&, damaged = damaged](u16 number) -> Packet& {
    Bytes frame =
        Segment{.ipv6 = ipv6, .sequence = static_cast<u16>(100 * number), .partial = false}.frame();
    if (number == damaged) frame.back() ^= 1;
    return frames.add(frame);
  };
  Packet& first = from_wire(0);
  first.gro = gro;
  TcpTrain train(first, *find_transport(first));
  const ByteSpan rest = train.append(from_wire(1));
  REQUIRE(rest.size() == (gro && damaged < 0 ? 100 : 0));
  if (rest.empty()) return;
  train.seal();
  CHECK(contents(first) + Bytes(rest.begin(), rest.end()) ==
        Segment{.ipv6 = ipv6, .size = 200}.frame());
}

TEST_CASE("a train ends before its length overflows") {
  Frames frames;
  Packet& first = frames.add(Segment{.size = 1400}.frame());
  TcpTrain train(first, *find_transport(first));
  u16 sequence = 1400;
  while (!train.append(frames.add(Segment{.sequence = sequence, .size = 1400}.frame())).empty()) {
    sequence += 1400;
  }
  CHECK(sequence == 46 * 1400);
}

}  // namespace xb::dataplane
