#pragma once

#include <linux/netlink.h>

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

// Reads and builds netlink messages. Input is untrusted and starts on a 4-byte boundary; as in the
// kernel, whatever follows a malformed length is ignored.
namespace xb::broker {

struct Attribute {
  u16 type = 0;  // Without NLA_F_NESTED.
  ByteView payload;
  ByteView whole;  // With its header.
};

// A view of a run of attributes. Of several with one type the last counts, as in the kernel.
class Attributes {
 public:
  explicit Attributes(ByteView bytes) : bytes_(bytes) {}

  [[nodiscard]] std::vector<Attribute> all() const;
  [[nodiscard]] std::optional<Attribute> find(u16 type) const;
  [[nodiscard]] bool has(u16 type) const { return find(type).has_value(); }

  // These three are empty if there is no such attribute.
  [[nodiscard]] ByteView payload(u16 type) const;
  [[nodiscard]] std::string string(u16 type) const;
  [[nodiscard]] Attributes nested(u16 type) const { return Attributes(payload(type)); }

  template <typename T>
  [[nodiscard]] std::optional<T> value(u16 type) const {
    return leading_value<T>(payload(type));
  }

 private:
  ByteView bytes_;
};

// A view of one whole message.
struct NetlinkMessage {
  nlmsghdr header{};
  ByteView bytes;  // With its header.

  [[nodiscard]] u16 type() const { return header.nlmsg_type; }
  [[nodiscard]] bool has_flag(u16 flag) const { return (header.nlmsg_flags & flag) != 0; }
  [[nodiscard]] ByteView payload() const { return bytes.subspan(sizeof(nlmsghdr)); }

  // The structure that starts the payload, such as ifinfomsg.
  template <typename Fixed>
  [[nodiscard]] std::optional<Fixed> fixed() const {
    return leading_value<Fixed>(payload());
  }

  template <typename Fixed>
  [[nodiscard]] Attributes attributes() const {
    return attributes_after(sizeof(Fixed));
  }
  [[nodiscard]] Attributes attributes_after(size_t payload_offset) const;
};

std::vector<NetlinkMessage> split_messages(ByteView datagram);

// Builds one message.
class NetlinkRequest {
 public:
  // Takes the header as it is, but for its length.
  explicit NetlinkRequest(const nlmsghdr& header);

  // Adds NLM_F_REQUEST.
  template <typename Fixed>
  NetlinkRequest(u16 type, u16 flags, const Fixed& fixed)
      : NetlinkRequest(
            nlmsghdr{.nlmsg_type = type, .nlmsg_flags = static_cast<u16>(flags | NLM_F_REQUEST)}) {
    append(bytes_of(fixed));
  }

  // Each pads to a 4-byte boundary.
  void append(ByteView bytes);
  void put(u16 type, ByteView payload);
  void put(u16 type, std::string_view text);
  template <typename T>
  void put_value(u16 type, const T& value) {
    put(type, bytes_of(value));
  }

  [[nodiscard]] size_t begin_nest(u16 type);
  void end_nest(size_t nest);

  [[nodiscard]] const Bytes& bytes() const { return bytes_; }

 private:
  nlmsghdr* header() { return reinterpret_cast<nlmsghdr*>(bytes_.data()); }

  Bytes bytes_;
};

}  // namespace xb::broker
