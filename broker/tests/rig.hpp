#pragma once

#include "broker/attach/extension_link.hpp"
#include "broker/attach/xdp_link.hpp"
#include "broker/tests/fakes.hpp"

namespace xb::broker::test {

inline void must(const Result<>& result) {
  if (!result) throw std::runtime_error(result.error().text());
}

// The parts of a broker that hold its state, restored from a world of fakes. No part has a thread:
// a test calls settle() and converge() itself.
struct Rig {
  explicit Rig(World inherited = {}, const std::set<u32>& interfaces = {1, 2, 3});
  ~Rig();

  // These have a dataplane connect: the same one, or one that has nothing.
  void connect() { dataplane.connect(0, fake_dataplane.announce()); }
  void restart_dataplane() {
    world.dataplane = {};
    connect();
  }

  std::shared_ptr<Map> new_map(u32 type = BPF_MAP_TYPE_ARRAY);
  std::shared_ptr<Program> new_program(const std::vector<std::shared_ptr<Map>>& maps = {},
                                       u32 type = BPF_PROG_TYPE_XDP);
  std::shared_ptr<Program> new_extension() { return new_program({}, BPF_PROG_TYPE_EXT); }
  Result<std::shared_ptr<ExtensionLink>> link(const Program& extension, const Program& target,
                                              u32 function);
  Result<std::shared_ptr<XdpLink>> link(u32 ifindex, const std::shared_ptr<Program>& program);
  [[nodiscard]] InterfaceRef interface(u32 index) const { return {namespaces.only, index}; }
  // Returns the pin's inode.
  u64 pin(const std::shared_ptr<Object>& object);
  // The ids of the extensions that the dataplane has the program call.
  [[nodiscard]] std::vector<u32> running_extensions(u32 program_id) const;

  World world;
  MemoryStore store{world.records};
  FakeDataplane fake_dataplane{world.dataplane};
  FakeBpffs fake_bpffs{world};
  FakeCompiler compiler;
  FakeNamespaces namespaces;
  FakePorts ports{world.ports, namespaces};

  Vault vault{store, world.records};
  Registry registry{vault};
  DataplaneLink dataplane;
  BpffsLink bpffs{fake_bpffs.connect()};
  Networks networks{dataplane};
  Tenants tenants{vault, registry};
  RunStatistics statistics;
  Mirrors mirrors{vault, networks, dataplane};
  Publisher publisher{vault, registry, tenants, dataplane, mirrors, compiler};
  RingBuffers rings{bpffs};
  Handles handles{vault, registry, bpffs, dataplane, rings};
  Attachments attachments{vault, tenants, namespaces, dataplane, publisher, handles, ports};
};

// The errno, or 0.
template <typename T>
int code_of(const Result<T>& result) {
  return result ? 0 : result.error().code;
}

}  // namespace xb::broker::test
