#pragma once

#include <span>
#include <tuple>

#include "base/support.hpp"
#include "broker/commands/groups.hpp"

namespace xb::broker {

using CommandGroups = std::tuple<MapCommands, ElementCommands, ProgramCommands, LinkCommands,
                                 KernelCommands, ObjectCommands>;

// A row of the table of bpf() commands.
struct Command {
  u32 number;
  const char* name;
  Result<Reply> (*handler)(const CommandGroups&, Request&);  // Null gives EOPNOTSUPP.
  size_t attr_size;  // Where the command's part of bpf_attr ends.
  bool repeatable;   // As in Syscall.
  Support support = Support::full;
  const char* note = "";
};

std::span<const Command> commands();
// By bpf()'s first argument. Null if the kernel has no such command either.
const Command* find_command(u64 argument);

Result<Reply> handle_bpf(const CommandGroups& groups, Request request);

}  // namespace xb::broker
