#include "broker/attach/attachments.hpp"

#include "base/log.hpp"
#include "broker/attach/xdp_link.hpp"
#include "broker/handles/handles.hpp"
#include "broker/network/networks.hpp"
#include "broker/objects/registry.hpp"
#include "broker/ports/ports.hpp"
#include "broker/ports/steering_hook.hpp"
#include "broker/programs/program.hpp"
#include "broker/publish/dataplane_link.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/supervisor/vault.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {
namespace {

constexpr std::string_view kAttachmentPrefix = "attachment/";

// Kept after the port opens and forgotten before it closes. A new broker closes the ports that no
// record reclaims, and puts the recorded program back on the others.
struct AttachmentRecord {
  SharedFd network;
  u32 interface_index = 0;
  XdpState state;
  XB_WIRE_FIELDS(network, interface_index, state)
};

std::string attachment_key(const InterfaceRef& interface) {
  return fmt::format("{}{}/{}", kAttachmentPrefix, interface.network->id(), interface.index);
}

}  // namespace

Result<std::vector<std::shared_ptr<Object>>> Attachments::restore() {
  std::vector<std::shared_ptr<Object>> links = TRY(XdpLink::restore_all(broker_));
  for (const auto& record :
       TRY(broker_.vault->take_inherited<AttachmentRecord>(kAttachmentPrefix))) {
    const InterfaceRef interface = {TRY(broker_.networks->of_fd(record.network)),
                                    record.interface_index};
    const auto program = broker_.registry->find<Program>(record.state.program_id);
    const auto link = broker_.registry->find<XdpLink>(record.state.link_id);
    // No event tells of an interface that went while no broker ran.
    const auto present = interface.network->interface(interface.index);
    const bool is_gone = !present && present.error().code == ENODEV;
    if (is_gone || !program || (record.state.link_id != 0 && !link) ||
        !broker_.ports->reclaim(interface, *program)) {
      forget(interface);
      continue;
    }
    if (link) TRY(link->set_program(program));
    const std::lock_guard lock(mutex_);
    attachments_[{interface.network->id(), interface.index}] = {interface, record.state, program};
  }
  return links;
}

Result<> Attachments::change(const InterfaceRef& interface, const Change& change) {
  broker_.networks->catch_up();
  if (change.may_be_done) {
    const auto current = attachment_at(interface);
    if ((current ? current->program : nullptr) == change.program) {
      return broker_.dataplane->wait_until_ready();
    }
  }
  // The client may just have closed the link that is in the way.
  if (const auto current = attachment_at(interface); current && current->state.link_id != 0) {
    broker_.handles->settle();
  }
  if (change.program) {
    TRY(check(interface, change));
    TRY(publish(*change.program));
  }

  const std::lock_guard lock(changing_);
  const XdpMode mode = TRY(check(interface, change));
  const auto current = attachment_at(interface);
  if (!change.program) {
    if (current && current->state.mode == mode) remove(interface);
    return {};
  }
  if (current && current->program == change.program) return {};
  return install({interface, {mode, change.program->id(), change.link_id}, change.program});
}

Result<> Attachments::update_link(XdpLink& link, const std::shared_ptr<Program>& program,
                                  const std::shared_ptr<Program>& expected) {
  broker_.networks->catch_up();
  TRY(check_update(link, *program, expected));
  TRY(publish(*program));

  const std::lock_guard lock(changing_);
  Attachment attachment = TRY(check_update(link, *program, expected));
  if (attachment.program == program) return {};
  attachment.program = program;
  attachment.state.program_id = program->id();
  TRY(install(attachment));
  return link.set_program(program);
}

void Attachments::detach_link(u32 link_id) {
  const std::lock_guard lock(changing_);
  if (const auto attachment = attachment_of_link(link_id)) remove(attachment->interface);
}

void Attachments::detach_all() {
  const std::lock_guard lock(changing_);
  for (const Attachment& attachment : snapshot()) remove(attachment.interface);
}

void Attachments::on_interface_gone(const InterfaceRef& interface, const InterfaceRef& moved_to) {
  const std::lock_guard lock(changing_);
  auto attachment = attachment_at(interface);
  if (!attachment) return;
  if (moved_to.network) {
    attachment->interface = moved_to;
    if (const auto followed = install(*attachment); !followed) {
      log::error("an interface has lost program {} in moving to another namespace: {}",
                 attachment->program->id(), followed.error().text());
    }
  }
  remove(interface);
}

std::optional<XdpState> Attachments::find(u64 network_id, u32 index) const {
  const std::lock_guard lock(mutex_);
  const auto found = attachments_.find({network_id, index});
  return found == attachments_.end() ? std::nullopt : std::optional(found->second.state);
}

u32 Attachments::interface_of_link(u32 link_id) const {
  const auto attachment = attachment_of_link(link_id);
  return attachment ? attachment->interface.index : 0;
}

bool Attachments::empty() const {
  const std::lock_guard lock(mutex_);
  return attachments_.empty();
}

std::vector<Attachments::Summary> Attachments::list() const {
  std::vector<Summary> summaries;
  for (const auto& [interface, state, program] : snapshot()) {
    summaries.push_back({interface.network->id(), interface.index,
                         interface.network->interface(interface.index).value_or(Interface{}).name,
                         state.program_id, state.link_id, name_of(state.mode)});
  }
  return summaries;
}

std::vector<Attachments::Attachment> Attachments::snapshot() const {
  const std::lock_guard lock(mutex_);
  std::vector<Attachment> all;
  all.reserve(attachments_.size());
  for (const auto& entry : attachments_) all.push_back(entry.second);
  return all;
}

std::optional<Attachments::Attachment> Attachments::attachment_at(
    const InterfaceRef& interface) const {
  const std::lock_guard lock(mutex_);
  const auto found = attachments_.find({interface.network->id(), interface.index});
  return found == attachments_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Attachments::Attachment> Attachments::attachment_of_link(u32 link_id) const {
  const std::lock_guard lock(mutex_);
  for (const auto& entry : attachments_) {
    if (entry.second.state.link_id == link_id) return entry.second;
  }
  return std::nullopt;
}

Result<XdpMode> Attachments::check(const InterfaceRef& interface, const Change& change) const {
  const NetworkNamespace& network = *interface.network;
  const Interface device = TRY(network.interface(interface.index));
  const Program* program = change.program.get();
  TRY(check_change(
      device, find(network.id(), device.index),
      {.flags = change.flags,
       .program_id = program != nullptr ? program->id() : 0,
       .expected_attach_type = program != nullptr ? program->expected_attach_type() : 0,
       .expected_program_id = change.expected_program_id,
       .by_link = change.link_id != 0}));
  if (const auto current = attachment_at(interface);
      current && !change.only_of_tenant.empty() &&
      broker_.tenants->owner_of(*current->program) != change.only_of_tenant) {
    return fail(EPERM, "{} runs another's program, which a grant cannot replace", device.name);
  }
  // We cannot detach what the kernel runs, and must not seem to.
  if (program == nullptr && device.kernel_program_id != 0 &&
      !may_be_steering_program(device.kernel_program_id)) {
    return fail(EBUSY,
                "{} runs a program that was attached without xdp-broker; detach it the same way",
                device.name);
  }
  if (find(network.id(), device.master)) {
    return fail(EEXIST, "Cannot attach when an upper device already has a program");
  }
  return mode_for(device, change.flags);
}

Result<Attachments::Attachment> Attachments::check_update(
    const XdpLink& link, const Program& program, const std::shared_ptr<Program>& expected) const {
  auto attachment = attachment_of_link(link.id());
  if (!attachment) return fail(ENOLINK);
  if (expected && expected != attachment->program) return fail(EPERM);
  if (program.type() != BPF_PROG_TYPE_XDP ||
      program.expected_attach_type() != attachment->program->expected_attach_type()) {
    return fail(EINVAL);
  }
  return std::move(*attachment);
}

Result<> Attachments::publish(const Program& program) {
  TRY(broker_.publisher->publish(program));
  return broker_.dataplane->wait_until_ready();
}

Result<> Attachments::open_port(const Attachment& attachment) {
  TRY(broker_.ports->attach(attachment.interface, *attachment.program,
                            attachment.state.mode == XdpMode::generic));
  return {};
}

Result<> Attachments::install(const Attachment& attachment) {
  const InterfaceRef& interface = attachment.interface;
  TRY(open_port(attachment));
  auto kept = broker_.vault->keep(
      attachment_key(interface),
      AttachmentRecord{interface.network->fd(), interface.index, attachment.state});
  if (!kept) {
    const auto previous = attachment_at(interface);
    if (!previous || !open_port(*previous)) remove(interface);
    return kept;
  }
  const std::lock_guard lock(mutex_);
  attachments_[{interface.network->id(), interface.index}] = attachment;
  return {};
}

void Attachments::remove(const InterfaceRef& interface) {
  // The program must outlast its port.
  const auto removed = attachment_at(interface);
  forget(interface);
  broker_.ports->detach(interface);
}

void Attachments::forget(const InterfaceRef& interface) {
  broker_.vault->forget(attachment_key(interface));
  const std::lock_guard lock(mutex_);
  attachments_.erase({interface.network->id(), interface.index});
}

}  // namespace xb::broker
