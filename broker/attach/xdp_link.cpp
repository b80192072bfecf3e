#include "broker/attach/xdp_link.hpp"

#include <fmt/format.h>

#include "broker/attach/attachments.hpp"
#include "broker/network/networks.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/program.hpp"
#include "broker/supervisor/vault.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {
namespace {

// Apart from the other kinds of link, which restore themselves.
constexpr std::string_view kXdpLinkPrefix = "xdp-link/";

struct XdpLinkRecord {
  u32 id = 0;
  u32 program_id = 0;
};

std::string xdp_link_key(u32 id) { return fmt::format("{}{}", kXdpLinkPrefix, id); }

Result<std::shared_ptr<XdpLink>> make_xdp_link(Broker& broker, ObjectId id,
                                               const std::shared_ptr<Program>& program) {
  auto link = std::make_unique<XdpLink>(broker, std::move(id));
  TRY(link->set_program(program));
  return broker.registry->adopt(std::move(link));
}

}  // namespace

Result<std::vector<std::shared_ptr<Object>>> XdpLink::restore_all(Broker& broker) {
  std::vector<std::shared_ptr<Object>> links;
  for (const auto& record : TRY(broker.vault->take_inherited<XdpLinkRecord>(kXdpLinkPrefix))) {
    if (const auto program = broker.registry->find<Program>(record.program_id)) {
      links.push_back(
          TRY(make_xdp_link(broker, broker.registry->inherited_id(kKind, record.id), program)));
    } else {
      broker.vault->forget(xdp_link_key(record.id));
    }
  }
  return links;
}

XdpLink::~XdpLink() {
  broker_.attachments->detach_link(id());
  broker_.vault->forget(xdp_link_key(id()));
}

Result<> XdpLink::set_program(const std::shared_ptr<Program>& program) {
  const std::lock_guard lock(mutex_);
  TRY(broker_.vault->keep(xdp_link_key(id()), XdpLinkRecord{id(), program->id()}));
  program_ = program;
  return {};
}

bpf_link_info XdpLink::info() const {
  bpf_link_info info;
  std::memset(&info, 0, sizeof(info));
  info.type = BPF_LINK_TYPE_XDP;
  info.id = id();
  info.prog_id = program()->id();
  info.xdp.ifindex = interface_index();
  return info;
}

std::string XdpLink::fdinfo() const {
  const std::shared_ptr<Program> current = program();
  return fmt::format(
      "link_type:\txdp\nlink_id:\t{}\nprog_tag:\t{:02x}\nprog_id:\t{}\nifindex:\t{}\n", id(),
      fmt::join(current->record().tag, ""), current->id(), interface_index());
}

Result<> XdpLink::update(const std::shared_ptr<Program>& program,
                         const std::shared_ptr<Program>& expected) {
  return broker_.attachments->update_link(*this, program, expected);
}

Result<> XdpLink::detach() {
  broker_.attachments->detach_link(id());
  return {};
}

std::shared_ptr<Program> XdpLink::program() const {
  const std::lock_guard lock(mutex_);
  return program_;
}

u32 XdpLink::interface_index() const {
  broker_.networks->catch_up();
  return broker_.attachments->interface_of_link(id());
}

Result<Reply> create_xdp_link(Request& request, const std::shared_ptr<Program>& program) {
  request.call.let_others_run();
  Broker& broker = request.broker;
  const InterfaceRef interface = {TRY(broker.networks->of_client(request.client)),
                                  request.attr.link_create.target};
  if (const auto found = interface.network->interface(interface.index); !found) {
    return found.error().code == ENODEV ? fail(EINVAL) : fail(found.error());
  }
  TRY(broker.tenants->limit_to_granted(request.call, interface));
  const auto link =
      TRY(make_xdp_link(broker, TRY(broker.registry->new_id(XdpLink::kKind)), program));
  // A link past its tenant's quota must not be live even for a moment.
  Reply reply = TRY(request.hand_out_new(link, Access::read));
  TRY(broker.attachments->change(
      interface,
      {.flags = request.attr.link_create.flags, .program = program, .link_id = link->id()}));
  return reply;
}

}  // namespace xb::broker
