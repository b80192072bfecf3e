#pragma once

#include <map>
#include <mutex>

#include "broker/attach/rules.hpp"
#include "broker/broker.hpp"
#include "broker/network/namespace.hpp"

namespace xb::broker {

class Object;
class Program;
class XdpLink;

// Which program each interface runs, by the kernel's rules for modes, flags and links. A failure's
// `why` suits an extended ACK. Changes can be slow: hold no lock across one.
class Attachments {
 public:
  struct Summary {
    u64 network_id = 0;
    u32 interface_index = 0;
    std::string interface_name;
    u32 program_id = 0;
    u32 link_id = 0;
    std::string mode;  // "xdpdrv" or "xdpgeneric"
  };

  struct Change {
    u32 flags = 0;                     // XDP_FLAGS_*
    std::shared_ptr<Program> program;  // Null detaches.
    u32 expected_program_id = 0;       // With XDP_FLAGS_REPLACE; 0 expects none.
    u32 link_id = 0;                   // The new link that will hold it, if any.
    // Our predecessor died in this change. If it finds its own result, its flags do not refuse it.
    bool may_be_done = false;
    std::string only_of_tenant;  // If set, it replaces or detaches no program of anyone else.
  };

  explicit Attachments(Broker& broker) : broker_(broker) {}

  // The predecessor's attachments, and its XDP links, which the caller holds until Handles does.
  // Programs and ports are restored by then.
  Result<std::vector<std::shared_ptr<Object>>> restore();

  Result<> change(const InterfaceRef& interface, const Change& change);
  // ENOLINK if the link is detached, EPERM if `expected` is given and does not match.
  Result<> update_link(XdpLink& link, const std::shared_ptr<Program>& program,
                       const std::shared_ptr<Program>& expected);
  void detach_link(u32 link_id);
  void detach_all();

  // Its port is closed by then. As in the kernel, the program follows an interface that has moved.
  void on_interface_gone(const InterfaceRef& interface, const InterfaceRef& moved_to);

  // These never wait for a change.
  [[nodiscard]] std::optional<XdpState> find(u64 network_id, u32 index) const;
  // 0 if the link is detached.
  [[nodiscard]] u32 interface_of_link(u32 link_id) const;
  [[nodiscard]] bool empty() const;
  [[nodiscard]] std::vector<Summary> list() const;

 private:
  struct Attachment {
    InterfaceRef interface;
    XdpState state;
    std::shared_ptr<Program> program;
  };
  using Key = std::pair<u64, u32>;

  [[nodiscard]] std::vector<Attachment> snapshot() const;
  [[nodiscard]] std::optional<Attachment> attachment_at(const InterfaceRef& interface) const;
  [[nodiscard]] std::optional<Attachment> attachment_of_link(u32 link_id) const;
  Result<XdpMode> check(const InterfaceRef& interface, const Change& change) const;
  Result<Attachment> check_update(const XdpLink& link, const Program& program,
                                  const std::shared_ptr<Program>& expected) const;
  Result<> publish(const Program& program);
  Result<> open_port(const Attachment& attachment);
  Result<> install(const Attachment& attachment);
  void remove(const InterfaceRef& interface);
  void forget(const InterfaceRef& interface);

  Broker& broker_;
  std::mutex changing_;       // Held across calls to Ports, like the kernel's RTNL.
  mutable std::mutex mutex_;  // Guards the table alone.
  std::map<Key, Attachment> attachments_;
};

}  // namespace xb::broker
