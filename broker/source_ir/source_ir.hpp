#pragma once

#include "broker/programs/program.hpp"
#include "broker/store/keys.hpp"

namespace xb::broker {

// The IR that `xdp-broker cc` left in a verified program's BTF. Nothing if there is none; nothing
// and a log line if it cannot be used, so that the program is compiled from its bytecode.
std::optional<protocol::SourceIr> find_source_ir(const ProgramRecord& program, const Btf* btf,
                                                 std::span<const PublicKey> trusted);

void log_bytecode_fallback(const std::string& program_name, std::string_view why);

}  // namespace xb::broker
