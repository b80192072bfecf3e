#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "compat-tests/support/compat.hpp"

// Route netlink by hand, so that tests can send what no library would.
namespace compat {

class LinkRequest {
 public:
  LinkRequest(u16 type, int ifindex, u16 flags = NLM_F_ACK);

  LinkRequest& with(u16 type, ByteView payload);
  LinkRequest& with(u16 type, u32 value) { return with(type, bytes_of(value)); }
  LinkRequest& named(const std::string& name);
  LinkRequest& numbered(u32 sequence);
  LinkRequest& up();
  // IFLA_XDP with these 32-bit members.
  LinkRequest& xdp(const std::vector<std::pair<u16, i32>>& members);

  [[nodiscard]] Bytes bytes() const;

 private:
  nlmsghdr* header() { return reinterpret_cast<nlmsghdr*>(buffer_.data()); }

  Bytes buffer_ = Bytes(1024);
};

// A negative `program` detaches.
LinkRequest xdp_request(int ifindex, int program, u32 flags = 0, std::optional<int> expected = {});

// Its `log` is the extended ACK's text.
Outcome outcome_of_ack(ByteView ack);

// What an RTM_NEWLINK says of XDP.
struct XdpReport {
  u32 mode = XDP_ATTACHED_NONE;
  u32 id = 0;
  u32 native_id = 0;
  u32 generic_id = 0;

  static XdpReport native(int program);
  static XdpReport generic(int program);
  static XdpReport in(ByteView message);
  bool operator==(const XdpReport&) const = default;
};
std::ostream& operator<<(std::ostream& out, const XdpReport& report);

class RouteSocket {
 public:
  // With extended ACKs.
  explicit RouteSocket(int type = SOCK_RAW);

  [[nodiscard]] int fd() const { return socket_; }
  void enable(int option, int value = 1) const;
  void send(ByteView datagram) const;
  [[nodiscard]] Bytes receive() const;
  [[nodiscard]] bool is_readable(std::chrono::milliseconds limit = 0ms) const;
  [[nodiscard]] Outcome request(const LinkRequest& request) const;
  // The messages of a dump that has been asked for, read into a buffer of `buffer_size`.
  [[nodiscard]] std::vector<Bytes> receive_dump(size_t buffer_size) const;

 private:
  Handle socket_;
};

// These use a new socket in the current namespace.
Outcome set_xdp(int ifindex, int program, u32 flags = 0, std::optional<int> expected = {});
XdpReport xdp_of(int ifindex);

}  // namespace compat
