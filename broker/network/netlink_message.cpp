#include "broker/network/netlink_message.hpp"

#include <libmnl/libmnl.h>

#include <algorithm>

namespace xb::broker {
namespace {

ByteView skip_aligned(ByteView bytes, size_t size) {
  return bytes.subspan(std::min<size_t>(MNL_ALIGN(size), bytes.size()));
}

template <typename Visit>
void for_each_attribute(ByteView bytes, const Visit& visit) {
  while (true) {
    const auto* attribute = reinterpret_cast<const nlattr*>(bytes.data());
    if (!mnl_attr_ok(attribute, static_cast<int>(bytes.size()))) return;
    const ByteView whole = bytes.first(mnl_attr_get_len(attribute));
    visit(Attribute{mnl_attr_get_type(attribute), whole.subspan(sizeof(nlattr)), whole});
    bytes = skip_aligned(bytes, whole.size());
  }
}

}  // namespace

std::vector<Attribute> Attributes::all() const {
  std::vector<Attribute> attributes;
  for_each_attribute(bytes_, [&](const Attribute& attribute) { attributes.push_back(attribute); });
  return attributes;
}

std::optional<Attribute> Attributes::find(u16 type) const {
  std::optional<Attribute> found;
  for_each_attribute(bytes_, [&](const Attribute& attribute) {
    if (attribute.type == type) found = attribute;
  });
  return found;
}

ByteView Attributes::payload(u16 type) const {
  const auto attribute = find(type);
  return attribute ? attribute->payload : ByteView{};
}

std::string Attributes::string(u16 type) const {
  const ByteView text = payload(type);
  return {text.begin(), std::find(text.begin(), text.end(), 0)};
}

Attributes NetlinkMessage::attributes_after(size_t payload_offset) const {
  return Attributes(skip_aligned(payload(), payload_offset));
}

std::vector<NetlinkMessage> split_messages(ByteView datagram) {
  std::vector<NetlinkMessage> messages;
  // Not mnl_nlmsg_ok(), which takes a length of 2 GiB or more as negative and lets it pass.
  while (const auto header = leading_value<nlmsghdr>(datagram)) {
    if (header->nlmsg_len < sizeof(nlmsghdr) || header->nlmsg_len > datagram.size()) break;
    messages.push_back({*header, datagram.first(header->nlmsg_len)});
    datagram = skip_aligned(datagram, header->nlmsg_len);
  }
  return messages;
}

NetlinkRequest::NetlinkRequest(const nlmsghdr& header) { append(bytes_of(header)); }

void NetlinkRequest::append(ByteView bytes) {
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  bytes_.resize(MNL_ALIGN(bytes_.size()));
  header()->nlmsg_len = bytes_.size();
}

void NetlinkRequest::put(u16 type, ByteView payload) {
  append(bytes_of(nlattr{static_cast<u16>(sizeof(nlattr) + payload.size()), type}));
  append(payload);
}

void NetlinkRequest::put(u16 type, std::string_view text) {
  put(type, contents_of(std::string(text) + '\0'));
}

size_t NetlinkRequest::begin_nest(u16 type) {
  const size_t nest = bytes_.size();
  put(type | NLA_F_NESTED, ByteView{});
  return nest;
}

void NetlinkRequest::end_nest(size_t nest) {
  mnl_attr_nest_end(header(), reinterpret_cast<nlattr*>(&bytes_[nest]));
}

}  // namespace xb::broker
