#include "broker/tests/rig.hpp"

#include "base/files.hpp"
#include "broker/map_types/table.hpp"

namespace xb::broker::test {

Rig::Rig(World inherited, const std::set<u32>& interfaces) : world(std::move(inherited)) {
  namespaces.only->indexes = interfaces;
  registry.destroying.listen([this](const Object& object) {
    publisher.withdraw(object);
    tenants.release(object);
  });
  dataplane.connected.listen([this] { publisher.resync(); });

  must(registry.restore_ids());
  must(statistics.restore(vault));
  must(registry.restore<Btf>());
  must(registry.restore<Map>(find_map_type));
  must(registry.restore<Program>(statistics));
  must(registry.restore<ExtensionLink>(publisher));
  must(registry.restore<XdpLink>(attachments));
  must(tenants.restore());
  must(publisher.restore());
  must(restore_map_references(vault, registry, namespaces,
                              [](const InterfaceRef&) { return nullptr; }));
  must(attachments.restore(registry));
  must(handles.restore());
  must(vault.check_all_restored());

  connect();
  ports.close_unclaimed();
  registry.release_restored();
  handles.settle();
}

// Objects go while the parts that they call are there. Another rig may share the maps' memory, so
// what their elements name is put back.
Rig::~Rig() {
  store.before_change = [] {};
  std::vector<std::pair<SharedFd, std::string>> contents;
  for (const auto& map : registry.all<Map>())
    contents.emplace_back(map->memory(), read_all(map->memory()->get()).value());
  while (!world.pins.empty()) world.unpin(world.pins.begin()->first);
  attachments.detach_all();
  handles.settle();
  for (const auto& [memory, bytes] : contents)
    ::pwrite(memory->get(), bytes.data(), bytes.size(), 0);
}

std::shared_ptr<Map> Rig::new_map(u32 type) {
  const runtime::MapShape shape{
      .type = type, .key_size = 4, .value_size = 4, .max_entries = 2, .cpus = 1};
  return registry
      .create<Map>({.definition = {"map", shape},
                    .memory = MapStorage::allocate(vault, "map", shape).value()},
                   find_map_type)
      .value();
}

std::shared_ptr<Program> Rig::new_program(const std::vector<std::shared_ptr<Map>>& maps, u32 type) {
  ProgramRecord record{.type = type, .name = "program"};
  for (const auto& map : maps) {
    record.map_ids.push_back(map->id());
    record.job.maps.push_back({map->shape()});
  }
  return registry.create<Program>(record, statistics).value();
}

Result<std::shared_ptr<ExtensionLink>> Rig::link(const Program& extension, const Program& target,
                                                 u32 function) {
  return ExtensionLink::create(registry, publisher, {0, extension.id(), target.id(), 1, function});
}

Result<std::shared_ptr<XdpLink>> Rig::link(u32 ifindex, const std::shared_ptr<Program>& program) {
  auto made = TRY(registry.create<XdpLink>({.program_id = program->id()}, attachments));
  TRY(attachments.change(interface(ifindex), {.program = program, .link_id = made->id()}));
  return made;
}

u64 Rig::pin(const std::shared_ptr<Object>& object) {
  const u64 inode = world.pins.empty() ? 1 : world.pins.rbegin()->first + 1;
  must(handles.pin(object, {}, std::to_string(inode), {}));
  return inode;
}

std::vector<u32> Rig::running_extensions(u32 program_id) const {
  std::vector<u32> ids = world.dataplane.programs.at(program_id);
  std::erase(ids, 0);
  return ids;
}

}  // namespace xb::broker::test
