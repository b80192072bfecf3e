#include "broker/attach/steering_program.hpp"

#include <bpf/bpf.h>

#include <string_view>

#include "base/fd.hpp"

namespace xb::broker {

bool may_be_steering_program(u32 kernel_program_id) {
  const Fd program(bpf_prog_get_fd_by_id(kernel_program_id));
  if (!program) return errno == ENOENT;
  bpf_prog_info info{};
  u32 size = sizeof(info);
  return bpf_obj_get_info_by_fd(program.get(), &info, &size) == 0 &&
         std::string_view(info.name).starts_with("xb_steer");
}

}  // namespace xb::broker
