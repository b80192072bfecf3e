#pragma once

#include "broker/attach/attachments.hpp"
#include "broker/attach/link.hpp"
#include "broker/code/sources.hpp"
#include "broker/map_types/elements.hpp"

namespace xb::broker {

// The handlers of bpf()'s commands. Those that need more than their Request are in groups, each of
// which names the parts that it works with.

struct MapCommands {
  Vault& vault;
  Registry& registry;
  Verifier& verifier;

  Result<Reply> create(Request& request) const;
};
Result<Reply> freeze_map(Request& request);
Result<Reply> get_map_info(Request& request, const Map& map);

struct ElementCommands {
  ElementTargets targets;

  Result<Reply> lookup(Request& request) const;
  Result<Reply> update(Request& request) const;
  Result<Reply> erase(Request& request) const;
  Result<Reply> next_key(Request& request) const;
  Result<Reply> take(Request& request) const;
  Result<Reply> lookup_batch(Request& request) const;
  Result<Reply> update_batch(Request& request) const;
  Result<Reply> erase_batch(Request& request) const;
  Result<Reply> take_batch(Request& request) const;

  Result<std::unique_ptr<Elements>> open(const Request& request, u32 fd, Access needed) const;
};

struct ProgramCommands {
  Registry& registry;
  Verifier& verifier;
  const Store& store;
  StoreFirst& stored_code;
  RunStatistics& statistics;

  Result<Reply> load(Request& request) const;
  Result<Reply> load_btf(Request& request) const;
  Result<Reply> enable_statistics(Request& request) const;
};
Result<Reply> bind_map(Request& request);
Result<Reply> get_program_info(Request& request, const Program& program);
Result<Reply> get_btf_info(Request& request, const Btf& btf);

struct LinkCommands {
  Registry& registry;
  Networks& networks;
  Publisher& publisher;
  Attachments& attachments;

  Result<Reply> create(Request& request) const;
  Result<Reply> open_raw_tracepoint(Request& request) const;
};
Result<Reply> update_link(Request& request);
Result<Reply> detach_link(Request& request);
Result<Reply> get_link_info(Request& request, const Link& link);

// The kernel's hooks other than XDP.
struct ForeignHookCommands {
  Networks& networks;

  Result<Reply> attach(Request& request) const;
  Result<Reply> query(Request& request) const;
};
Result<Reply> detach_from_foreign_hook(Request& request);
Result<Reply> query_task_fd(Request& request);
// setsockopt and ioctl, where they attach a program to a socket or a perf event.
std::vector<Syscall> foreign_attach_syscalls(const Handles& handles);

// These serve every kind of object.
Result<Reply> get_next_id(Request& request, ObjectKind kind);
Result<Reply> get_fd_by_id(Request& request, ObjectKind kind);
Result<Reply> get_object_info(Request& request);
Result<Reply> pin_object(Request& request);
Result<Reply> get_pinned_object(Request& request);

}  // namespace xb::broker
