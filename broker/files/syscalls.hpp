#pragma once

#include "broker/client/call.hpp"
#include "broker/handles/handles.hpp"

namespace xb::broker {

// The calls in which FUSE would show through: statfs, readlink, mount, mmap and the like.
std::vector<Syscall> file_syscalls(Handles& handles);

// Loaders tell a bpffs by its magic number, which FUSE does not let a server choose.
Result<Reply> handle_statfs(Handles& handles, Call& call);
Result<Reply> handle_fstatfs(Handles& handles, Call& call);

// /proc/PID/fd/N, by which loaders tell an object's kind.
Result<Reply> handle_readlink(Handles& handles, Call& call);
Result<Reply> handle_readlinkat(Handles& handles, Call& call);
// /proc/PID/fdinfo/N and the mount tables. Trapped only for `run --exact-procfs`.
Result<Reply> handle_open(Handles& handles, Call& call);
Result<Reply> handle_openat(Handles& handles, Call& call);

// Refuses the shared mappings of object fds that the kernel would refuse. The mapping itself is
// always the kernel's work, and nothing rests on this check: a client can get around it, so the
// broker and the dataplane trust no memory that a client has an fd for.
Result<Reply> handle_mmap(Handles& handles, Call& call);

// The fd of an mmapable array is its memory, which the kernel would let a client cut short.
// Nothing rests on this check either.
Result<Reply> handle_ftruncate(Handles& handles, Call& call);

// A client that mounts a bpffs gets a new one of ours. Other file systems are the kernel's.
Result<Reply> handle_mount(Handles& handles, Call& call);
// fsopen() gives a stand-in that collects the options. FSCONFIG_CMD_CREATE replaces it with a
// context of our file system, so that fsmount() and move_mount() need no trap.
Result<Reply> handle_fsopen(Handles& handles, Call& call);
Result<Reply> handle_fsconfig(Handles& handles, Call& call);

}  // namespace xb::broker
