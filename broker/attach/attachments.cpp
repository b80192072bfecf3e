#include "broker/attach/attachments.hpp"

#include "broker/attach/xdp_link.hpp"
#include "broker/ports/steering_hook.hpp"

namespace xb::broker {
namespace {

Result<> check_binding(const Program& program, const InterfaceRef& interface, XdpMode mode) {
  if (!program.is_bound_to_device()) return {};
  if (!interface.network || interface.network->id() != program.record().bound_network ||
      interface.index != program.record().bound_ifindex) {
    return fail(EINVAL, "Program bound to different device");
  }
  if (mode != XdpMode::generic) return {};
  return fail(EINVAL, "Can't attach device-bound programs in generic mode");
}

}  // namespace

Result<> Attachments::restore(const Registry& registry) {
  TRY(vault_.restore<Record>([&](const Record& record) -> Result<> {
    const auto program = registry.find<Program>(record.state.program_id);
    const auto link = std::dynamic_pointer_cast<XdpLink>(registry.find<Link>(record.state.link_id));
    if (record.state.link_id != 0 && !link) return fail(ESTALE);
    // Going on would detach it.
    if (!program) return fail(EPROTO, "the attached program {} is lost", record.state.program_id);
    const auto interface = ports_.reclaim(record.id, {program->id(), program->has_frags()});
    if (!interface)
      return interface.error().code == ENODEV ? fail(ESTALE) : fail(interface.error());
    attachments_[record.id] = {*interface, record.state, program, record.id};
    return link ? link->set_program(program) : Result<>();
  }));
  // No event tells of what happened while no broker ran.
  follow_interfaces();
  return {};
}

Result<> Attachments::change(const InterfaceRef& interface, const Change& change) {
  namespaces_.catch_up();
  if (change.may_be_done) {
    const auto current = attachment_at(interface);
    if ((current ? current->program : nullptr) == change.program) {
      return dataplane_.wait_until_ready();
    }
  }
  // The client may just have closed a link that is in the way: here, on a bond or a slave of this
  // interface, or in its quota.
  handles_.settle();
  if (change.program) {
    TRY(check(interface, change));
    TRY(publish(*change.program));
  }

  const std::lock_guard lock(changing_);
  const XdpMode mode = TRY(check(interface, change));
  const auto current = attachment_at(interface);
  if (!change.program) {
    if (current && current->state.mode == mode) remove(current->port);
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
  TRY(check_binding(*program, attachment.interface, attachment.state.mode));
  attachment.program = program;
  attachment.state.program_id = program->id();
  TRY(install(attachment));
  return link.set_program(program);
}

void Attachments::detach_link(u32 link_id) {
  const std::lock_guard lock(changing_);
  if (const auto attachment = attachment_of_link(link_id)) remove(attachment->port);
}

void Attachments::detach_all() {
  const std::lock_guard lock(changing_);
  while (!attachments_.empty()) remove(attachments_.begin()->first);
}

void Attachments::follow_interfaces() {
  const std::lock_guard lock(changing_);
  for (Whereabouts& found : ports_.follow_strays()) {
    if (found.is_deleted) {
      remove(found.port);
      continue;
    }
    const std::lock_guard table(mutex_);
    const auto attachment = attachments_.find(found.port);
    if (attachment != attachments_.end()) std::swap(attachment->second.interface, found.interface);
  }
}

const Attachments::Attachment* Attachments::locate(u64 network_id, u32 index) const {
  for (const auto& [port, attachment] : attachments_) {
    const InterfaceRef& interface = attachment.interface;
    if (interface.network && interface.key() == std::pair(network_id, index)) return &attachment;
  }
  return nullptr;
}

std::optional<XdpState> Attachments::find(u64 network_id, u32 index) const {
  const std::lock_guard lock(mutex_);
  const Attachment* found = locate(network_id, index);
  return found != nullptr ? std::optional(found->state) : std::nullopt;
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
  const Attachment* found = locate(interface.network->id(), interface.index);
  return found != nullptr ? std::optional(*found) : std::nullopt;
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
  if (program != nullptr) TRY(check_binding(*program, interface, mode_for(device, change.flags)));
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
  if (program != nullptr) TRY(check_quota(interface, *program));
  return mode_for(device, change.flags);
}

std::vector<InterfaceRef> Attachments::places_of(const std::string& tenant) const {
  std::unique_lock lock(mutex_);
  const std::map<protocol::PortId, Attachment> all = attachments_;
  lock.unlock();
  std::vector<InterfaceRef> places;
  for (const auto& [port, attachment] : all) {
    if (tenants_.owner_of(*attachment.program) == tenant) places.push_back(attachment.interface);
  }
  return places;
}

// An interface counts with all the queues that it can be given later.
Result<> Attachments::check_quota(const InterfaceRef& interface, const Program& program) const {
  const std::string tenant = tenants_.owner_of(program);
  if (!tenants_.has_grant(tenant)) return {};
  std::vector<InterfaceRef> places = places_of(tenant);
  places.push_back(interface);
  u64 queues = 0;
  for (const InterfaceRef& place : places) {
    if (!place.network) continue;
    // A program that replaces one of the tenant's takes nothing more.
    if (&place != &places.back() && place.key() == interface.key()) return {};
    queues += place.network->interface(place.index).value_or(Interface{}).rx_queues;
  }
  return tenants_.check_ports(tenant, places.size(), queues);
}

Result<Attachments::Attachment> Attachments::check_update(
    u32 link_id, const Program& program, const std::shared_ptr<Program>& expected) const {
  auto attachment = attachment_of_link(link_id);
  if (!attachment) return fail(ENOLINK);
  if (!attachment->interface.network) return fail(EAGAIN, "its interface is out of our reach");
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

Result<protocol::PortId> Attachments::open_port(const Attachment& attachment) {
  const Program& program = *attachment.program;
  return ports_.attach(attachment.interface, {program.id(), program.has_frags()},
                       attachment.state.mode == XdpMode::generic);
}

Result<> Attachments::install(Attachment attachment) {
  attachment.port = TRY(open_port(attachment));
  auto kept = vault_.keep(Record{attachment.port, attachment.state});
  if (!kept) {
    const auto previous = attachment_at(attachment.interface);
    if (!previous) ports_.detach(attachment.port);
    if (previous && !open_port(*previous)) {
      // The port then goes back to it as soon as it can.
      (void)ports_.reclaim(previous->port,
                           {previous->program->id(), previous->program->has_frags()});
    }
    return kept;
  }
  const std::lock_guard lock(mutex_);
  std::swap(attachments_[attachment.port], attachment);
  return {};
}

void Attachments::remove(protocol::PortId port) {
  std::unique_lock lock(mutex_);
  // The program must outlast its port.
  const auto removed = attachments_.extract(port);
  lock.unlock();
  if (removed) vault_.forget(Record::kType, port);
  ports_.detach(port);
}

}  // namespace xb::broker
