#pragma once

#include "broker/bpf/request.hpp"

namespace xb::broker {

class Btf;
class Program;

Result<Reply> load_program(Request& request);
Result<Reply> bind_map(Request& request);
Result<Reply> get_program_info(Request& request, const Program& program);
Result<Reply> enable_statistics(Request& request);

Result<Reply> load_btf(Request& request);
Result<Reply> get_btf_info(Request& request, const Btf& btf);

}  // namespace xb::broker
