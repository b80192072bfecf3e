#include "base/versions/catch.hpp"
#include "broker/tests/rig.hpp"

namespace xb::broker::test {
namespace {

using Running = std::map<u32, u32>;

TEST_CASE_METHOD(Rig, "an attachment holds its program, which is in the dataplane first",
                 "[broker]") {
  REQUIRE(attachments.change(interface(2), {.program = new_program()}));
  handles.settle();
  const u32 id = attachments.find(1, 2).value().program_id;
  CHECK(world.ports == Running{{2, id}});
  CHECK(world.dataplane.programs.contains(id));

  REQUIRE(attachments.change(interface(2), {}));
  handles.settle();
  CHECK(world.ports.empty());
  CHECK(world.dataplane.programs.empty());
}

TEST_CASE_METHOD(Rig, "a change that fails leaves the program that ran", "[broker]") {
  const auto old = new_program();
  const auto next = new_program();

  REQUIRE(attachments.change(interface(1), {.program = old}));
  Attachments::Change change{.program = next};
  int expected = 0;
  SECTION("by its flags") {
    change.flags = XDP_FLAGS_UPDATE_IF_NOEXIST;
    expected = EBUSY;
  }
  SECTION("in another mode") {
    change.flags = XDP_FLAGS_SKB_MODE;
    expected = EEXIST;
  }
  SECTION("by a tenant") {
    change.only_of_tenant = "other";
    expected = EPERM;
  }
  SECTION("in the compiler") {
    compiler.is_out_of_quota = true;
    expected = EDQUOT;
  }
  SECTION("in the dataplane") {
    fake_dataplane.refused_program = next->id();
    expected = ENOMEM;
  }
  SECTION("in the driver") {
    ports.refuses = true;
    expected = ERANGE;
  }
  SECTION("in the vault") {
    store.is_full = publisher.publish(*next).has_value();
    expected = ENOSPC;
  }
  CHECK(code_of(attachments.change(interface(1), change)) == expected);
  CHECK(attachments.find(1, 1).value().program_id == old->id());
  CHECK(world.ports == Running{{1, old->id()}});
}

TEST_CASE_METHOD(Rig, "a link owns its interface until it goes", "[broker]") {
  const auto program = new_program();
  const auto other = new_program();
  auto owner = link(1, program).value();
  CHECK(code_of(attachments.change(interface(1), {.program = other})) == EBUSY);
  CHECK(code_of(owner->update(other, other)) == EPERM);
  REQUIRE(owner->update(other, program));
  CHECK(world.ports == Running{{1, other->id()}});

  owner.reset();
  CHECK(attachments.change(interface(1), {.program = program}));
}

TEST_CASE_METHOD(Rig, "a program follows an interface that moves", "[broker]") {
  const auto program = new_program();
  REQUIRE(attachments.change(interface(1), {.program = program}));
  ports.strays = {{.port = 1}};
  attachments.follow_interfaces();
  CHECK_FALSE(attachments.find(1, 1));
  CHECK(world.ports == Running{{1, program->id()}});

  ports.strays = {{.port = 1, .interface = interface(3)}};
  attachments.follow_interfaces();
  CHECK(attachments.find(1, 3).value().program_id == program->id());

  ports.strays = {{.port = 1, .is_deleted = true}};
  attachments.follow_interfaces();
  CHECK(attachments.empty());
  CHECK(world.ports.empty());
}

TEST_CASE_METHOD(Rig, "the next broker drops attachments whose interface or link has gone",
                 "[broker]") {
  const auto program = new_program();
  for (const u32 index : {1, 2})
    REQUIRE(attachments.change(interface(index), {.program = program}));
  const auto unpinned = link(3, program).value();
  CHECK(Rig(world, {1, 3}).world.ports == Running{{1, program->id()}});
}

}  // namespace

}  // namespace xb::broker::test
