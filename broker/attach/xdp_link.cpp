#include "broker/attach/xdp_link.hpp"

#include <fmt/format.h>

namespace xb::broker {

Result<> XdpLink::set_program(const std::shared_ptr<Program>& program) {
  const std::lock_guard lock(fields_mutex_);
  TRY(vault().keep(Record{id(), program->id()}));
  program_ = program;
  return {};
}

bpf_link_info XdpLink::info() const {
  bpf_link_info info;
  std::memset(&info, 0, sizeof(info));
  info.type = BPF_LINK_TYPE_XDP;
  info.id = id();
  info.prog_id = program()->id();
  info.xdp.ifindex = attachments_.interface_of_link(id());
  return info;
}

std::string XdpLink::fdinfo() const {
  const std::shared_ptr<Program> current = program();
  return fmt::format("link_type:\txdp\nlink_id:\t{}\nprog_tag:\t{}\nprog_id:\t{}\nifindex:\t{}\n",
                     id(), current->tag_text(), current->id(),
                     attachments_.interface_of_link(id()));
}

std::shared_ptr<Program> XdpLink::program() const {
  const std::lock_guard lock(fields_mutex_);
  return program_;
}

}  // namespace xb::broker
