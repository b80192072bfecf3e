#include "broker/attach/extension_link.hpp"
#include "broker/attach/xdp_link.hpp"
#include "broker/commands/groups.hpp"
#include "broker/programs/extension_target.hpp"

namespace xb::broker {
namespace {

// Null unless it is an XDP program or extension that runs in the dataplane.
std::shared_ptr<Program> own_program(const Request& request, u32 fd) {
  auto program = request.object<Program>(fd).value_or(nullptr);
  return program && program->is_for_dataplane() ? program : nullptr;
}

// An XDP program reaches the kernel's hook only if we put it into the kernel, and said so.
Result<> check_fallback(const Gateway& gateway, const Request& request, u32 fd) {
  if (!gateway.foreign_object(request.client, fd)) return {};
  return fail(EINVAL, "the program was loaded outside the broker, and would run in the kernel");
}

// With no target, the extension goes where it was loaded for.
Result<Reply> link_extension(const LinkCommands& links, Request& request,
                             const std::shared_ptr<Program>& extension, u32 target_fd,
                             u32 target_btf_id) {
  if ((target_fd == 0) != (target_btf_id == 0)) return fail(EINVAL);
  const auto target =
      target_fd != 0 ? TRY(request.object<Program>(target_fd)) : extension->load_target();
  if (!target) return fail(EINVAL);
  if (target_fd == 0) target_btf_id = extension->record().attach_btf_id;
  request.call.let_others_run();
  request.handles.settle();
  const u32 function = TRY(find_replaceable_function(*target, target_btf_id, extension->btf().get(),
                                                     extension->record().functions));
  const ExtensionLink::Record record{0, extension->id(), target->id(), target_btf_id, function};
  return request.hand_out_new(TRY(ExtensionLink::create(links.registry, links.publisher, record)),
                              Access::read);
}

Result<Reply> link_to_interface(const LinkCommands& links, Request& request,
                                const std::shared_ptr<Program>& program) {
  request.call.let_others_run();

  const InterfaceRef interface = {TRY(links.networks.of_client(request.client)),
                                  request.attr.link_create.target};
  if (const auto found = interface.network->interface(interface.index); !found) {
    return found.error().code == ENODEV ? fail(EINVAL) : fail(found.error());
  }
  TRY(request.tenants.limit_to_granted(request.call, interface));
  const auto link =
      TRY(links.registry.create<XdpLink>({.program_id = program->id()}, links.attachments));
  // A link past its tenant's quota must not be live even for a moment.
  Reply reply = TRY(request.hand_out_new(link, Access::read));
  TRY(links.attachments.change(
      interface,
      {.flags = request.attr.link_create.flags, .program = program, .link_id = link->id()}));
  return reply;
}

}  // namespace

Result<Reply> LinkCommands::create(Request& request) const {
  const abi::LinkCreateAttr& attr = request.attr.link_create;
  if (attr.attach_type == abi::kAttachStructOps)
    return fail(EOPNOTSUPP, "xdp-broker registers no struct_ops");
  if (const auto program = own_program(request, attr.prog_fd)) {
    if (program->type() == BPF_PROG_TYPE_EXT)
      return link_extension(*this, request, program, attr.target, attr.target_btf_id);
    return attr.attach_type == BPF_XDP ? link_to_interface(*this, request, program) : fail(EINVAL);
  }
  const bool is_xdp = attr.attach_type == BPF_XDP;
  if (is_xdp) TRY(check_fallback(gateway, request, attr.prog_fd));
  const bool is_on_interface = is_xdp || attr.attach_type == abi::kAttachTcxIngress ||
                               attr.attach_type == abi::kAttachTcxEgress ||
                               attr.attach_type == abi::kAttachNetkitPrimary ||
                               attr.attach_type == abi::kAttachNetkitPeer;
  // Any other target is an fd, which for tracing is a program's.
  return gateway.pass(request.call, {attr.prog_fd, is_on_interface ? ~0U : attr.target,
                                     relative_program(attr.flags, attr.target_btf_id)});
}

Result<Reply> LinkCommands::open_raw_tracepoint(Request& request) const {
  const abi::RawTracepointAttr& attr = request.attr.raw_tracepoint;
  const auto program = own_program(request, attr.prog_fd);
  if (!program) return gateway.pass(request.call, {attr.prog_fd});
  if (program->type() != BPF_PROG_TYPE_EXT || attr.name != 0) return fail(EINVAL);
  return link_extension(*this, request, program, 0, 0);
}

Result<Reply> LinkCommands::update(Request& request) const {
  const auto& attr = request.attr.classic.link_update;
  if ((attr.flags & ~BPF_F_REPLACE) != 0) return fail(EINVAL);
  if (gateway.foreign_object(request.client, attr.link_fd))
    return gateway.pass(request.call, {attr.new_prog_fd, attr.old_prog_fd});
  const auto link = TRY(request.object<Link>(attr.link_fd));
  const auto program = TRY(request.object<Program>(attr.new_prog_fd));
  if (attr.flags == 0 && attr.old_prog_fd != 0) return fail(EINVAL);
  const auto expected = attr.flags != 0 ? TRY(request.object<Program>(attr.old_prog_fd)) : nullptr;
  request.call.let_others_run();
  TRY(link->update(program, expected));
  return Reply::success();
}

Result<Reply> detach_link(Request& request) {
  const auto link = TRY(request.object<Link>(request.attr.classic.link_detach.link_fd));
  request.call.let_others_run();
  TRY(link->detach());
  return Reply::success();
}

Result<Reply> get_link_info(Request& request, const Link& link) {
  union {
    u8 bytes[abi::kLinkInfoSize];
    bpf_link_info classic;
  } info{};
  TRY(read_info(request, info.bytes));
  info.classic = link.info();
  info.classic.id = link.id();
  return write_info(request, info.bytes);
}

}  // namespace xb::broker
