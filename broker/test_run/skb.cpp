#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <algorithm>

#include "broker/test_run/arguments.hpp"
#include "runtime/helpers/skb/packet.hpp"

namespace xb::broker {
namespace {

constexpr u32 kTestChecksumComplete = 1U << 2;
constexpr u32 kMaxSkbLinearSize = protocol::kTestPageRoom - 64;  // The kernel's NET_SKB_PAD.
constexpr u32 kMaxWireLength = 65536;
constexpr u32 kMaxSegments = 65535;

// The fields that a caller may set, and reads back.
void copy_exchanged_fields(const __sk_buff& from, __sk_buff& to) {
  to.mark = from.mark;
  to.priority = from.priority;
  to.ingress_ifindex = from.ingress_ifindex;
  to.ifindex = from.ifindex;
  std::copy_n(from.cb, std::size(from.cb), to.cb);
  to.tstamp = from.tstamp;
  to.wire_len = from.wire_len;
  to.gso_segs = from.gso_segs;
  to.hwtstamp = from.hwtstamp;
}

bool sets_only_known_fields(const __sk_buff& given) {
  __sk_buff known;
  std::memset(&known, 0, sizeof(known));
  copy_exchanged_fields(given, known);
  known.data_end = given.data_end;
  known.gso_size = given.gso_size;
  const ByteView bytes = bytes_of(given);
  return std::equal(bytes.begin(), bytes.end(), bytes_of(known).begin());
}

bool is_tunnel_program(u32 type) {
  return type == BPF_PROG_TYPE_LWT_IN || type == BPF_PROG_TYPE_LWT_OUT ||
         type == BPF_PROG_TYPE_LWT_XMIT;
}

Result<u32> linear_size_of(const __sk_buff& given, u32 frame_size, u32 program_type) {
  if (given.data_end > frame_size || given.data != 0 || given.data_meta != 0) return fail(EINVAL);
  if (given.data_end == 0) return std::min(frame_size, kMaxSkbLinearSize);
  if (is_tunnel_program(program_type)) return fail(EINVAL);
  return std::clamp<u32>(given.data_end, ETH_HLEN, kMaxSkbLinearSize);
}

u32 packet_type_of(ByteView frame, const Interface& receiver) {
  const ByteView destination = frame.first(ETH_ALEN);
  if (std::equal(destination.begin(), destination.end(), receiver.address)) return PACKET_HOST;
  if ((destination[0] & 1) == 0) return PACKET_OTHERHOST;
  const bool all_ones = std::count(destination.begin(), destination.end(), 0xff) == ETH_ALEN;
  // The loopback interface has no broadcast address.
  return all_ones && receiver.index != TestArguments::kLoopbackIndex ? PACKET_BROADCAST
                                                                     : PACKET_MULTICAST;
}

u32 network_header_size(u32 protocol) {
  if (protocol == htons(ETH_P_IP)) return sizeof(iphdr);
  return protocol == htons(ETH_P_IPV6) ? sizeof(ip6_hdr) : 0;
}

Result<> apply_context(const __sk_buff& given, u32 length, __sk_buff& md) {
  if (!sets_only_known_fields(given) || given.gso_segs > kMaxSegments) return fail(EINVAL);
  if (given.wire_len != 0 && (given.wire_len < length || given.wire_len > kMaxWireLength)) {
    return fail(EINVAL);
  }
  copy_exchanged_fields(given, md);
  md.gso_size = static_cast<u16>(given.gso_size);
  if (md.wire_len == 0) md.wire_len = length;
  return {};
}

}  // namespace

Result<> test_run_skb(TestArguments& arguments, const Program& program) {
  const auto& attr = arguments.attr();
  if ((attr.flags & ~kTestChecksumComplete) != 0 || attr.cpu != 0 || attr.batch_size != 0 ||
      attr.data_size_in < ETH_HLEN) {
    return fail(EINVAL);
  }
  const std::optional<__sk_buff> context = TRY(arguments.read_context<__sk_buff>());
  __sk_buff given = context.value_or(__sk_buff{});
  __sk_buff md{.data_end = TRY(linear_size_of(given, attr.data_size_in, program.type()))};
  Bytes frame = TRY(arguments.read_frame(md.data_end));

  Interface receiver{.index = TestArguments::kLoopbackIndex};
  if (given.ifindex > receiver.index) receiver = TRY(arguments.interface(given.ifindex));
  md.pkt_type = packet_type_of(frame, receiver);
  md.protocol = runtime::protocol_of_ethernet_frame(frame);
  if (md.data_end < ETH_HLEN + network_header_size(md.protocol)) return fail(EINVAL);
  const u32 hidden = protocol::starts_at_link_layer(program.type()) ? 0 : ETH_HLEN;
  if (context) TRY(apply_context(given, frame.size() - hidden, md));
  md.ifindex = receiver.index;

  const protocol::SkbTestContext before{md, program.type(), attr.flags != 0};
  const protocol::TestContext after =
      TRY(arguments.run(program, md.ifindex, {.context = before, .frame = std::move(frame)}));
  const auto* result = std::get_if<protocol::SkbTestContext>(&after);
  if (result == nullptr) return fail(EPROTO, "the dataplane answered with another context");
  copy_exchanged_fields(result->md, given);
  return arguments.write_context(bytes_of(given));
}

}  // namespace xb::broker
