#include "base/versions/catch.hpp"
#include "broker/tests/rig.hpp"

namespace xb::broker::test {
namespace {

TEST_CASE_METHOD(Rig, "an object lives until its last pin has gone", "[broker]") {
  auto map = new_map();
  const u32 id = map->id();
  const u64 first = pin(map);
  const u64 second = pin(std::exchange(map, nullptr));
  world.unpin(first);
  handles.settle();
  CHECK(handles.find_pinned({.inode = second}).value()->id() == id);
  CHECK(code_of(handles.find_pinned({.inode = first})) == EACCES);
  world.unpin(second);
  handles.settle();
  CHECK_FALSE(registry.find<Map>(id));
}

TEST_CASE_METHOD(Rig, "a pin that is refused holds nothing", "[broker]") {
  const u64 taken = pin(new_map());
  CHECK(code_of(handles.pin(new_program(), {}, std::to_string(taken), {})) == EEXIST);
  handles.settle();
  CHECK(registry.all<Program>().empty());
}

TEST_CASE_METHOD(Rig, "the next broker keeps what is still pinned", "[broker]") {
  const u64 kept = pin(new_program({new_map()}));
  world.unpin(pin(new_map()));
  const Rig next(world);
  CHECK(next.handles.find_pinned({.inode = kept}).value()->kind() == Program::kKind);
  CHECK(next.registry.all<Map>().size() == 1);
}

TEST_CASE_METHOD(Rig, "a program array lets go of its programs with its last pin", "[broker]") {
  const auto array = new_map(BPF_MAP_TYPE_PROG_ARRAY);
  const u64 inode = pin(array);
  REQUIRE(array->references()->store(bytes_of(u32{0}), {.object = new_program({array})}, BPF_ANY));
  CHECK(Rig(world).registry.all<Program>().size() == 1);
  world.unpin(inode);
  handles.settle();
  CHECK(registry.all<Program>().empty());
}

}  // namespace

}  // namespace xb::broker::test
