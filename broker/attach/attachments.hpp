#pragma once

#include <map>

#include "broker/attach/rules.hpp"
#include "broker/handles/handles.hpp"
#include "broker/ports/forwarding.hpp"
#include "broker/publish/publisher.hpp"

namespace xb::broker {

class XdpLink;

// Which program each interface runs, by the kernel's rules for modes, flags and links. A failure's
// `why` suits an extended ACK. Changes can be slow: hold no lock across one.
class Attachments {
 public:
  // Kept after the port opens and forgotten before it closes. A new broker closes the ports that no
  // record reclaims, and puts the recorded program back on the others.
  struct Record {
    static constexpr RecordType kType{"attachment", 1};
    protocol::PortId id = 0;
    XdpState state;
    XB_WIRE_FIELDS(id, state)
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

  Attachments(Vault& vault, const Tenants& tenants, NamespaceSource& namespaces,
              DataplaneLink& dataplane, Publisher& publisher, Handles& handles, Forwarding& ports)
      : vault_(vault),
        tenants_(tenants),
        namespaces_(namespaces),
        dataplane_(dataplane),
        publisher_(publisher),
        handles_(handles),
        ports_(ports) {}

  // Programs, links and ports are restored by then.
  Result<> restore(const Registry& registry);

  Result<> change(const InterfaceRef& interface, const Change& change);
  // ENOLINK if the link is detached, EPERM if `expected` is given and does not match.
  Result<> update_link(XdpLink& link, const std::shared_ptr<Program>& program,
                       const std::shared_ptr<Program>& expected);
  void detach_link(u32 link_id);
  void detach_all();

  // As in the kernel, a program follows an interface that moves, and goes with one that is deleted.
  void follow_interfaces();

  // 0 if the link is detached. Hold no lock across it.
  [[nodiscard]] u32 interface_of_link(u32 link_id) const;

  // These never wait for a change.
  [[nodiscard]] std::optional<XdpState> find(u64 network_id, u32 index) const;

  [[nodiscard]] bool empty() const;
  // Whether a program of that tenant's is attached.
  [[nodiscard]] bool has_any_of(const std::string& tenant) const {
    return !places_of(tenant).empty();
  }

 private:
  struct Attachment {
    InterfaceRef interface;  // Without a namespace while its port is astray.
    XdpState state;
    std::shared_ptr<Program> program;
    protocol::PortId port = 0;
  };

  [[nodiscard]] std::optional<Attachment> attachment_at(const InterfaceRef& interface) const;
  [[nodiscard]] const Attachment* locate(u64 network_id, u32 index) const;
  [[nodiscard]] std::optional<Attachment> attachment_of_link(u32 link_id) const;
  Result<XdpMode> check(const InterfaceRef& interface, const Change& change) const;
  [[nodiscard]] std::vector<InterfaceRef> places_of(const std::string& tenant) const;
  Result<> check_quota(const InterfaceRef& interface, const Program& program) const;
  Result<Attachment> check_update(u32 link_id, const Program& program,
                                  const std::shared_ptr<Program>& expected) const;
  Result<> publish(const Program& program);
  Result<protocol::PortId> open_port(const Attachment& attachment);
  Result<> install(Attachment attachment);
  void remove(protocol::PortId port);

  Vault& vault_;
  const Tenants& tenants_;
  NamespaceSource& namespaces_;
  DataplaneLink& dataplane_;
  Publisher& publisher_;
  Handles& handles_;
  Forwarding& ports_;
  Mutex changing_{Rank::attaching};   // Held across calls to Ports, like the kernel's RTNL.
  mutable Mutex mutex_{Rank::table};  // Guards the table alone.
  std::map<protocol::PortId, Attachment> attachments_;
};

}  // namespace xb::broker
