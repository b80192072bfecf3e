#include "dataplane/test_run/test_frames.hpp"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <algorithm>

#include "runtime/helpers/checksum.hpp"
#include "runtime/helpers/frame_access.hpp"
#include "runtime/helpers/skb/packet.hpp"

namespace xb::dataplane {
namespace {

using runtime::frame_pointer;

constexpr u32 kSkbTestHeadroom = 256;

u32 low_address_of(ByteSpan buffer) {
  return static_cast<u32>(reinterpret_cast<std::uintptr_t>(buffer.data()));
}

void place_at(u32 address, ByteView bytes) {
  std::copy(bytes.begin(), bytes.end(), frame_pointer(address));
}

}  // namespace

TestFrame<protocol::XdpTestContext>::TestFrame(const protocol::XdpTestContext& context,
                                               ByteView bytes, ByteSpan buffer) {
  const u32 page = low_address_of(buffer);
  const u32 linear_size = context.md.data_end;
  xdp_md& md = frame_.md = context.md;
  md.data = page + runtime::kXdpHeadroom;
  md.data_meta = md.data - context.md.data;
  md.data_end = md.data_meta + linear_size;
  frame_.buffer_start = page;
  frame_.data_limit = page + protocol::kTestPageRoom;
  frame_.fragments = fragments_;

  // bpf_xdp_adjust_head uncovers the headroom, where an earlier run may have left its bytes.
  std::memset(buffer.data(), 0, runtime::kXdpHeadroom);
  place_at(md.data_meta, bytes.first(linear_size));
  for (ByteView rest = bytes.subspan(linear_size); !rest.empty();) {
    runtime::Fragment& fragment = fragments_[frame_.fragment_count++];
    fragment = {.data = static_cast<u32>(page + frame_.fragment_count * kPageSize),
                .size = static_cast<u32>(std::min<u64>(rest.size(), kPageSize)),
                .capacity = kPageSize};
    place_at(fragment.data, rest.first(fragment.size));
    rest = rest.subspan(fragment.size);
  }
}

Result<protocol::TestOutcome> TestFrame<protocol::XdpTestContext>::outcome() const {
  const u32 metadata_size = frame_.md.data - frame_.md.data_meta;
  const u32 length = runtime::frame_length(frame_);
  Bytes bytes(metadata_size + length);
  std::copy_n(frame_pointer(frame_.md.data_meta), metadata_size, bytes.data());
  runtime::copy_from_frame(frame_, 0, bytes.data() + metadata_size, length);
  const xdp_md md{.data = metadata_size, .data_end = frame_.md.data_end - frame_.md.data_meta};
  return protocol::TestOutcome{.context = protocol::XdpTestContext{md}, .frame = std::move(bytes)};
}

TestFrame<protocol::SkbTestContext>::TestFrame(const protocol::SkbTestContext& context,
                                               ByteView bytes, ByteSpan buffer) {
  frame_.buffer_start = low_address_of(buffer);
  frame_.buffer_end = frame_.buffer_start + buffer.size();
  frame_.mac_header = frame_.buffer_start + kSkbTestHeadroom;
  frame_.network_header = frame_.mac_header + ETH_HLEN;
  frame_.program_type = context.program_type;
  place_at(frame_.mac_header, bytes);

  __sk_buff& md = frame_.md = context.md;
  md.data = protocol::starts_at_link_layer(context.program_type) ? frame_.mac_header
                                                                 : frame_.network_header;
  md.data_meta = md.data;
  md.data_end = frame_.mac_header + context.md.data_end;
  md.len = frame_.mac_header + bytes.size() - md.data;
  frame_.has_checksum = context.checks_checksum;
  if (frame_.has_checksum) frame_.checksum = runtime::checksum_from_network_header(frame_);
  describe_socket();
}

// The kernel gives the packet a closed socket that has the packet's addresses.
void TestFrame<protocol::SkbTestContext>::describe_socket() {
  __sk_buff& md = frame_.md;
  bpf_sock& socket = frame_.socket;
  socket.state = BPF_TCP_CLOSE;
  socket.rx_queue_mapping = -1;
  const u8* header = frame_pointer(frame_.network_header);
  if (md.protocol == htons(ETH_P_IP)) {
    socket.family = AF_INET;
    std::memcpy(&socket.src_ip4, header + offsetof(iphdr, saddr), sizeof(socket.src_ip4));
    std::memcpy(&socket.dst_ip4, header + offsetof(iphdr, daddr), sizeof(socket.dst_ip4));
  } else if (md.protocol == htons(ETH_P_IPV6)) {
    socket.family = AF_INET6;
    std::memcpy(socket.src_ip6, header + offsetof(ip6_hdr, ip6_src), sizeof(socket.src_ip6));
    std::memcpy(socket.dst_ip6, header + offsetof(ip6_hdr, ip6_dst), sizeof(socket.dst_ip6));
  }
  md.sk = &socket;
  md.family = socket.family;
  md.local_ip4 = socket.src_ip4;
  md.remote_ip4 = socket.dst_ip4;
  std::copy_n(socket.src_ip6, std::size(socket.src_ip6), md.local_ip6);
  std::copy_n(socket.dst_ip6, std::size(socket.dst_ip6), md.remote_ip6);
}

Result<protocol::TestOutcome> TestFrame<protocol::SkbTestContext>::outcome() const {
  if (frame_.needed_host_socket) {
    return fail(EOPNOTSUPP, "the program looked up a socket, and those live in the kernel");
  }
  using runtime::checksum::fold;
  if (frame_.has_checksum &&
      fold(frame_.checksum) != fold(runtime::checksum_from_network_header(frame_))) {
    return fail(EBADMSG);
  }
  // An Ethernet header that the program did not see comes back as zeros.
  Bytes bytes(protocol::starts_at_link_layer(frame_.program_type) ? 0 : ETH_HLEN);
  const u8* data = frame_pointer(frame_.md.data);
  bytes.insert(bytes.end(), data, data + frame_.md.len);
  return protocol::TestOutcome{.context = protocol::SkbTestContext{frame_.md},
                               .frame = std::move(bytes)};
}

}  // namespace xb::dataplane
