#include "broker/attach/attachments.hpp"

#include "base/log.hpp"
#include "broker/attach/xdp_link.hpp"
#include "broker/ports/steering_hook.hpp"

namespace xb::broker {

Result<> Attachments::restore(const Registry& registry) {
  return vault_.restore<Record>([&](const Record& record) -> Result<> {
    const InterfaceRef interface = {TRY(namespaces_.of_fd(record.network)), record.interface_index};
    const auto program = registry.find<Program>(record.state.program_id);
    const auto link = std::dynamic_pointer_cast<XdpLink>(registry.find<Link>(record.state.link_id));
    // No event tells of an interface that went while no broker ran.
    const auto present = interface.network->interface(interface.index);
    const bool is_gone = !present && present.error().code == ENODEV;
    if (is_gone || !program || (record.state.link_id != 0 && !link) ||
        !ports_.reclaim(interface, {program->id(), program->has_frags()})) {
      return fail(ESTALE);
    }
    attachments_[interface.key()] = {interface, record.state, program};
    return link ? link->set_program(program) : Result<>();
  });
}

Result<> Attachments::change(const InterfaceRef& interface, const Change& change) {
  namespaces_.catch_up();
  if (change.may_be_done) {
    const auto current = attachment_at(interface);
    if ((current ? current->program : nullptr) == change.program) {
      return dataplane_.wait_until_ready();
    }
  }
  // The client may just have closed the link that is in the way.
  if (const auto current = attachment_at(interface); current && current->state.link_id != 0) {
    handles_.settle();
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
  namespaces_.catch_up();
  TRY(check_update(link.id(), *program, expected));
  TRY(publish(*program));

  const std::lock_guard lock(changing_);
  Attachment attachment = TRY(check_update(link.id(), *program, expected));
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
  while (!attachments_.empty()) remove(InterfaceRef(attachments_.begin()->second.interface));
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
  namespaces_.catch_up();
  const auto attachment = attachment_of_link(link_id);
  return attachment ? attachment->interface.index : 0;
}

bool Attachments::empty() const {
  const std::lock_guard lock(mutex_);
  return attachments_.empty();
}

std::optional<Attachments::Attachment> Attachments::attachment_at(
    const InterfaceRef& interface) const {
  const std::lock_guard lock(mutex_);
  const auto found = attachments_.find(interface.key());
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
      tenants_.owner_of(*current->program) != change.only_of_tenant) {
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
    u32 link_id, const Program& program, const std::shared_ptr<Program>& expected) const {
  auto attachment = attachment_of_link(link_id);
  if (!attachment) return fail(ENOLINK);
  if (expected && expected != attachment->program) return fail(EPERM);
  if (program.type() != BPF_PROG_TYPE_XDP ||
      program.expected_attach_type() != attachment->program->expected_attach_type()) {
    return fail(EINVAL);
  }
  return std::move(*attachment);
}

Result<> Attachments::publish(const Program& program) {
  TRY(publisher_.publish(program));
  return dataplane_.wait_until_ready();
}

Result<> Attachments::open_port(const Attachment& attachment) {
  const Program& program = *attachment.program;
  return ports_.attach(attachment.interface, {program.id(), program.has_frags()},
                       attachment.state.mode == XdpMode::generic);
}

Result<> Attachments::install(const Attachment& attachment) {
  const InterfaceRef& interface = attachment.interface;
  TRY(open_port(attachment));
  auto kept = vault_.keep(
      Record{interface.network->fd(), interface.network->id(), interface.index, attachment.state});
  if (!kept) {
    const auto previous = attachment_at(interface);
    if (!previous || !open_port(*previous)) remove(interface);
    return kept;
  }
  const std::lock_guard lock(mutex_);
  attachments_[interface.key()] = attachment;
  return {};
}

void Attachments::remove(const InterfaceRef& interface) {
  // The program must outlast its port.
  const auto removed = attachment_at(interface);
  vault_.forget(Record::kType, Record{nullptr, interface.network->id(), interface.index}.key());
  {
    const std::lock_guard lock(mutex_);
    attachments_.erase(interface.key());
  }
  ports_.detach(interface);
}

}  // namespace xb::broker
