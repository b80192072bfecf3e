#pragma once

#include "broker/attach/attachments.hpp"
#include "broker/attach/link.hpp"
#include "broker/code/sources.hpp"
#include "broker/kernel/gateway.hpp"
#include "broker/map_types/elements.hpp"
#include "broker/test_run/test_run.hpp"

namespace xb::broker {

// The handlers of bpf()'s commands. Those that need more than their Request are in groups, each of
// which names the parts that it works with.

struct MapCommands {
  Vault& vault;
  Registry& registry;
  Verifier& verifier;
  KernelLoader& loader;
  const Gateway& gateway;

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
  KernelLoader& loader;
  Sharing& sharing;
  const Gateway& gateway;
  Networks& networks;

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
  const Gateway& gateway;

  Result<Reply> create(Request& request) const;
  Result<Reply> open_raw_tracepoint(Request& request) const;
  Result<Reply> update(Request& request) const;
};
Result<Reply> detach_link(Request& request);
Result<Reply> get_link_info(Request& request, const Link& link);

// The commands that the kernel carries out, or may.
struct KernelCommands {
  const Gateway& gateway;
  const Sharing& sharing;
  TestRuns test_runs;

  Result<Reply> attach_or_detach(Request& request) const;
  Result<Reply> query(Request& request) const;
  Result<Reply> test_run(Request& request) const;
  Result<Reply> pass(Request& request) const;
  // For a command that has failed on its first fd, which may be the kernel's to serve.
  Result<Reply> reconsider(Request& request, u32 fd, Error error) const;
};
// setsockopt and ioctl, where they attach a program to a socket, a perf event or a tun device.
std::vector<Syscall> kernel_attach_syscalls(const Gateway& gateway);

// These serve every kind of object.
struct ObjectCommands {
  Registry& registry;
  const KernelLoader& loader;
  const Gateway& gateway;

  Result<Reply> next_id(Request& request, ObjectKind kind) const;
  Result<Reply> open_by_id(Request& request, ObjectKind kind) const;
  Result<Reply> pin(Request& request) const;
};
Result<Reply> get_object_info(Request& request);
Result<Reply> get_pinned_object(Request& request);

}  // namespace xb::broker
