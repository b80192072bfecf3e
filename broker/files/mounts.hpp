#pragma once

#include "broker/calls/call.hpp"

// A client that mounts a bpffs gets a new one of ours. Other file systems are the kernel's.
namespace xb::broker {

Result<Reply> handle_mount(Call& call);

// fsopen() gives a stand-in that collects the options. FSCONFIG_CMD_CREATE replaces it with a
// context of our file system, so that fsmount() and move_mount() need no trap.
Result<Reply> handle_fsopen(Call& call);
Result<Reply> handle_fsconfig(Call& call);

}  // namespace xb::broker
