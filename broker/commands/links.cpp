#include "broker/attach/extension_link.hpp"
#include "broker/attach/xdp_link.hpp"
#include "broker/commands/groups.hpp"
#include "broker/programs/extension_target.hpp"

namespace xb::broker {
namespace {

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
    return fail(EOPNOTSUPP, "struct_ops are kernel hooks");
  const auto program = TRY(request.object<Program>(attr.prog_fd));
  if (program->type() == BPF_PROG_TYPE_EXT) {
    return link_extension(*this, request, program, attr.target, attr.target_btf_id);
  }
  if ((program->type() == BPF_PROG_TYPE_XDP) != (attr.attach_type == BPF_XDP)) return fail(EINVAL);
  if (attr.attach_type == BPF_XDP) return link_to_interface(*this, request, program);
  return refuse_foreign_attachment(*program);
}

Result<Reply> LinkCommands::open_raw_tracepoint(Request& request) const {
  const abi::RawTracepointAttr& attr = request.attr.raw_tracepoint;
  const auto program = TRY(request.object<Program>(attr.prog_fd));
  switch (program->type()) {
    case BPF_PROG_TYPE_EXT:
      if (attr.name != 0) return fail(EINVAL);
      return link_extension(*this, request, program, 0, 0);
    case BPF_PROG_TYPE_TRACING:
    case BPF_PROG_TYPE_LSM:
    case BPF_PROG_TYPE_RAW_TRACEPOINT:
    case BPF_PROG_TYPE_RAW_TRACEPOINT_WRITABLE:
      return refuse_foreign_attachment(*program);
    default:
      return fail(EINVAL);
  }
}

Result<Reply> update_link(Request& request) {
  const auto& attr = request.attr.classic.link_update;
  if ((attr.flags & ~BPF_F_REPLACE) != 0) return fail(EINVAL);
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
