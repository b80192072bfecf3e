#include "base/versions/catch.hpp"
#include "broker/tests/rig.hpp"

namespace xb::broker::test {
namespace {

TEST_CASE_METHOD(Rig, "an object and its record go with its last reference", "[broker]") {
  auto map = new_map();
  const u32 id = map->id();
  std::vector<ObjectKey> destroyed;
  registry.destroying.listen([&](const Object& object) { destroyed.push_back(object.key()); });
  auto program = new_program({map});
  const u32 program_id = program->id();
  map.reset();
  registry.reap();
  CHECK(registry.find<Map>(id));

  program.reset();
  CHECK_FALSE(registry.find<Program>(program_id));
  CHECK(destroyed.empty());
  registry.reap();
  CHECK(destroyed == std::vector<ObjectKey>{{Program::kKind, program_id}, {Map::kKind, id}});
  CHECK_FALSE(world.records.contains(fmt::format("map/{}", id)));
}

TEST_CASE_METHOD(Rig, "each kind counts its own ids, and a walk skips the dead", "[broker]") {
  const auto first = new_map();
  new_map();
  const auto third = new_map();
  CHECK(new_program()->id() == first->id());
  CHECK(registry.next(Map::kKind, first->id()) == third);
  CHECK_FALSE(registry.next(Map::kKind, third->id()));
}

TEST_CASE_METHOD(Rig, "the next broker gives out no id again", "[broker]") {
  const u32 id = new_map()->id();
  registry.reap();
  CHECK(Rig(world).new_map()->id() == id + 1);
}

TEST_CASE_METHOD(Rig, "an object that cannot be recorded is not made", "[broker]") {
  store.is_full = true;
  CHECK(code_of(registry.create<Btf>({.blob = {1}})) == ENOSPC);
  CHECK(registry.all<Btf>().empty());
}

TEST_CASE_METHOD(Rig, "a link whose program has no record is dropped", "[broker]") {
  const auto program = new_program();
  const auto orphan = registry.create<XdpLink>({.program_id = program->id()}, attachments).value();
  World damaged = world;
  damaged.records.erase(fmt::format("program/{}", program->id()));
  const Rig next(damaged);
  CHECK_FALSE(next.world.records.contains(fmt::format("xdp-link/{}", orphan->id())));
}

}  // namespace

}  // namespace xb::broker::test
