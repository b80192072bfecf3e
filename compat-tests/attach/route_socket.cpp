#include "compat-tests/attach/route_socket.hpp"

#include <net/if.h>
#include <poll.h>

namespace compat {
namespace {

const nlmsghdr* header_of(ByteView message) {
  const auto* header = reinterpret_cast<const nlmsghdr*>(message.data());
  if (!mnl_nlmsg_ok(header, static_cast<int>(message.size()))) {
    throw std::runtime_error("a broken netlink message: " + hex(message));
  }
  return header;
}

// Empty if there is none.
ByteView attribute_in(ByteView attributes, u16 type) {
  const auto* end = attributes.data() + attributes.size();
  for (const auto* attribute = reinterpret_cast<const nlattr*>(attributes.data());
       mnl_attr_ok(attribute, static_cast<int>(end - reinterpret_cast<const u8*>(attribute)));
       attribute = mnl_attr_next(attribute)) {
    if (attribute->nla_type != type) continue;
    return {static_cast<const u8*>(mnl_attr_get_payload(attribute)),
            mnl_attr_get_payload_len(attribute)};
  }
  return {};
}

}  // namespace

LinkRequest::LinkRequest(u16 type, int ifindex, u16 flags) {
  mnl_nlmsg_put_header(buffer_.data());
  header()->nlmsg_type = type;
  header()->nlmsg_flags = flags | NLM_F_REQUEST;
  header()->nlmsg_seq = 1;
  static_cast<ifinfomsg*>(mnl_nlmsg_put_extra_header(header(), sizeof(ifinfomsg)))->ifi_index =
      ifindex;
}

LinkRequest& LinkRequest::with(u16 type, ByteView payload) {
  mnl_attr_put(header(), type, payload.size(), payload.data());
  return *this;
}

LinkRequest& LinkRequest::named(const std::string& name) {
  mnl_attr_put_strz(header(), IFLA_IFNAME, name.c_str());
  return *this;
}

LinkRequest& LinkRequest::numbered(u32 sequence) {
  header()->nlmsg_seq = sequence;
  return *this;
}

LinkRequest& LinkRequest::up() {
  auto* link = static_cast<ifinfomsg*>(mnl_nlmsg_get_payload(header()));
  link->ifi_flags = link->ifi_change = IFF_UP;
  return *this;
}

LinkRequest& LinkRequest::xdp(const std::vector<std::pair<u16, i32>>& members) {
  nlattr* nest = mnl_attr_nest_start(header(), IFLA_XDP);
  for (const auto& [type, value] : members) mnl_attr_put_u32(header(), type, value);
  mnl_attr_nest_end(header(), nest);
  return *this;
}

Bytes LinkRequest::bytes() const {
  return {buffer_.begin(), buffer_.begin() + header_of(buffer_)->nlmsg_len};
}

LinkRequest xdp_request(int ifindex, int program, u32 flags, std::optional<int> expected) {
  std::vector<std::pair<u16, i32>> members = {{IFLA_XDP_FD, program}, {IFLA_XDP_FLAGS, flags}};
  if (expected) members.emplace_back(IFLA_XDP_EXPECTED_FD, *expected);
  return LinkRequest(RTM_SETLINK, ifindex).xdp(members);
}

Outcome outcome_of_ack(ByteView ack) {
  const nlmsghdr* header = header_of(ack);
  if (header->nlmsg_type != NLMSG_ERROR) throw std::runtime_error("not an ACK: " + hex(ack));
  const auto* error = static_cast<const nlmsgerr*>(mnl_nlmsg_get_payload(header));
  Outcome outcome = {.error = -error->error};
  if ((header->nlmsg_flags & NLM_F_ACK_TLVS) != 0) {
    const bool capped = (header->nlmsg_flags & NLM_F_CAPPED) != 0;
    const size_t quoted = capped ? sizeof(nlmsghdr) : NLMSG_ALIGN(error->msg.nlmsg_len);
    const ByteView text =
        attribute_in(ack.subspan(NLMSG_LENGTH(sizeof(int)) + quoted), NLMSGERR_ATTR_MSG);
    if (!text.empty()) outcome.log = reinterpret_cast<const char*>(text.data());
  }
  return outcome;
}

XdpReport XdpReport::native(int program) {
  return {.mode = XDP_ATTACHED_DRV, .id = id_of(program), .native_id = id_of(program)};
}

XdpReport XdpReport::generic(int program) {
  return {.mode = XDP_ATTACHED_SKB, .id = id_of(program), .generic_id = id_of(program)};
}

XdpReport XdpReport::in(ByteView message) {
  if (header_of(message)->nlmsg_type != RTM_NEWLINK) throw std::runtime_error("not a link");
  const ByteView xdp = attribute_in(message.subspan(NLMSG_LENGTH(sizeof(ifinfomsg))), IFLA_XDP);
  if (xdp.empty()) throw std::runtime_error("a link without IFLA_XDP");
  const auto number = [&](u16 type) {
    u32 value = 0;
    const ByteView payload = attribute_in(xdp, type);
    std::copy(payload.begin(), payload.end(), writable_bytes_of(value).begin());
    return value;
  };
  return {number(IFLA_XDP_ATTACHED), number(IFLA_XDP_PROG_ID), number(IFLA_XDP_DRV_PROG_ID),
          number(IFLA_XDP_SKB_PROG_ID)};
}

std::ostream& operator<<(std::ostream& out, const XdpReport& report) {
  return out << "mode " << report.mode << ", id " << report.id << " (native " << report.native_id
             << ", generic " << report.generic_id << ")";
}

RouteSocket::RouteSocket(int type) : socket_(::socket(AF_NETLINK, type, NETLINK_ROUTE)) {
  enable(NETLINK_EXT_ACK);
}

void RouteSocket::enable(int option, int value) const {
  must(outcome_of(::setsockopt(fd(), SOL_NETLINK, option, &value, sizeof(value))), "setsockopt");
}

void RouteSocket::send(ByteView datagram) const {
  REQUIRE(::send(fd(), datagram.data(), datagram.size(), 0) == std::ssize(datagram));
}

Bytes RouteSocket::receive() const {
  REQUIRE(is_readable(patiently(10s)));
  Bytes datagram(must(outcome_of(::recv(fd(), nullptr, 0, MSG_PEEK | MSG_TRUNC)), "peek"));
  REQUIRE(::recv(fd(), datagram.data(), datagram.size(), MSG_TRUNC) == std::ssize(datagram));
  return datagram;
}

bool RouteSocket::is_readable(std::chrono::milliseconds limit) const {
  pollfd input = {.fd = fd(), .events = POLLIN};
  return ::poll(&input, 1, static_cast<int>(limit.count())) == 1;
}

Outcome RouteSocket::request(const LinkRequest& request) const {
  send(request.bytes());
  return outcome_of_ack(receive());
}

std::vector<Bytes> RouteSocket::receive_dump(size_t buffer_size) const {
  std::vector<Bytes> messages;
  for (Bytes buffer(buffer_size);;) {
    const size_t size =
        must(outcome_of(::recv(fd(), buffer.data(), buffer_size, MSG_TRUNC)), "recv");
    REQUIRE(size <= buffer_size);
    for (ByteView rest = ByteView(buffer).first(size); !rest.empty();) {
      const nlmsghdr* header = header_of(rest);
      if (header->nlmsg_type == NLMSG_DONE) return messages;
      messages.emplace_back(rest.begin(), rest.begin() + header->nlmsg_len);
      rest = rest.subspan(header->nlmsg_len);
    }
  }
}

Outcome set_xdp(int ifindex, int program, u32 flags, std::optional<int> expected) {
  return RouteSocket().request(xdp_request(ifindex, program, flags, expected));
}

XdpReport xdp_of(int ifindex) {
  const RouteSocket socket;
  socket.send(LinkRequest(RTM_GETLINK, ifindex, 0).bytes());
  return XdpReport::in(socket.receive());
}

}  // namespace compat
