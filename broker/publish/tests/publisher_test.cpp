#include "base/versions/catch.hpp"
#include "broker/tests/rig.hpp"

namespace xb::broker::test {
namespace {

using Ids = std::vector<u32>;

// A published target with two extensions, whose links are pinned.
struct Extended : Rig {
  Extended() { must(publisher.publish(*target)); }

  std::shared_ptr<Program> target = registry.find<Program>(id_of(world.pins[pin(new_program())]));
  std::shared_ptr<Program> first = new_extension();
  std::shared_ptr<Program> second = new_extension();
  u64 first_link = pin(link(*first, *target, 10).value());
  u64 second_link = pin(link(*second, *target, 20).value());
};

TEST_CASE_METHOD(Rig, "a program is compiled once, and is in every dataplane until it goes",
                 "[broker]") {
  auto program = new_program({new_map()});
  REQUIRE(publisher.publish(*program));
  REQUIRE(publisher.publish(*program));
  restart_dataplane();
  CHECK(compiler.jobs == 1);
  CHECK(world.dataplane.programs.contains(program->id()));
  CHECK(world.dataplane.maps.size() == 1);

  program.reset();
  handles.settle();
  CHECK(world.dataplane.programs.empty());
  CHECK(world.dataplane.maps.empty());
}

TEST_CASE_METHOD(Extended, "an unlink takes effect with no compiler", "[broker]") {
  CHECK(running_extensions(target->id()) == Ids{first->id(), second->id()});
  const u32 jobs = compiler.jobs;
  compiler.is_out_of_quota = true;
  world.unpin(first_link);
  handles.settle();
  CHECK(compiler.jobs == jobs);
  CHECK(running_extensions(target->id()) == Ids{second->id()});

  publisher.converge();
  restart_dataplane();
  CHECK(running_extensions(target->id()) == Ids{second->id()});
}

TEST_CASE_METHOD(Extended, "code that looks for an extension in vain is replaced later",
                 "[broker]") {
  world.unpin(first_link);
  handles.settle();
  CHECK(world.dataplane.programs[target->id()] == Ids{0, second->id()});
  publisher.converge();
  CHECK(world.dataplane.programs[target->id()] == Ids{second->id()});
}

TEST_CASE_METHOD(Extended, "an unlink holds wherever the broker is killed", "[broker]") {
  world.unpin(first_link);
  std::vector<World> moments{world};
  store.before_change = [&] { moments.push_back(world); };
  handles.settle();
  publisher.converge();
  CHECK(moments.size() > 2);
  for (const World& moment : moments)
    CHECK(Rig(moment).running_extensions(target->id()) == Ids{second->id()});
}

TEST_CASE_METHOD(Extended, "a function is never free while its old link has a record", "[broker]") {
  const std::string old_link = fmt::format("extension-link/{}", id_of(world.pins[first_link]));
  store.before_change = [&] {
    if (world.records.contains(old_link)) CHECK(target->replacements().contains(10));
  };
  world.unpin(first_link);
  handles.settle();
  store.before_change = [] {};
  CHECK_FALSE(world.records.contains(old_link));
}

TEST_CASE_METHOD(Rig, "a program is not published until its record is kept", "[broker]") {
  const auto program = new_program();
  store.is_full = true;
  CHECK(code_of(publisher.publish(*program)) == ENOSPC);
  CHECK_FALSE(publisher.is_published(*program));
}

TEST_CASE_METHOD(Extended, "a link that fails changes nothing", "[broker]") {
  CHECK(code_of(link(*first, *target, 20)) == EBUSY);
  compiler.is_out_of_quota = true;
  CHECK(code_of(link(*first, *target, 30)) == EDQUOT);
  handles.settle();
  CHECK(running_extensions(target->id()) == Ids{first->id(), second->id()});
  CHECK(target->replacements().size() == 2);
}

TEST_CASE_METHOD(Rig, "a link that comes during a compile waits for nothing, and is not lost",
                 "[broker]") {
  const auto target = new_program();
  const auto extension = new_extension();
  compiler.during_next_job = [&] {
    pin(link(*extension, *target, 10).value());
    handles.settle();
  };
  REQUIRE(publisher.publish(*target));
  CHECK(running_extensions(target->id()) == Ids{extension->id()});
}

TEST_CASE_METHOD(Extended, "a link that comes while the code is being refitted is not lost",
                 "[broker]") {
  world.unpin(first_link);
  handles.settle();
  compiler.during_next_job = [&] { pin(link(*first, *target, 10).value()); };
  publisher.converge();
  CHECK(running_extensions(target->id()) == Ids{first->id(), second->id()});
}

TEST_CASE_METHOD(Extended, "what a new dataplane refuses is reported until it is taken",
                 "[broker]") {
  const auto refused = GENERATE(true, false) ? target : first;
  fake_dataplane.refused_program = refused->id();
  restart_dataplane();
  CHECK(publisher.refusal_of(*refused).value().why == "no room for its code");
  CHECK(code_of(attachments.change(interface(1), {.program = target})) == ENOMEM);
  CHECK(publisher.converge());

  fake_dataplane.refused_program = 0;
  CHECK_FALSE(publisher.converge());
  CHECK_FALSE(publisher.refusal_of(*refused));
  CHECK(world.dataplane.programs.contains(refused->id()));
}

TEST_CASE_METHOD(Rig, "when the dataplane dies in a publication, its successor decides",
                 "[broker]") {
  const auto program = new_program();
  const bool is_refused = GENERATE(false, true);
  if (is_refused) fake_dataplane.refused_program = program->id();
  fake_dataplane.dies_at_next_request = true;
  std::thread supervisor([&] {
    while (dataplane.is_ready()) std::this_thread::yield();
    restart_dataplane();
  });
  const Result<> published = publisher.publish(*program);
  supervisor.join();
  CHECK(code_of(published) == (is_refused ? ENOMEM : 0));
  CHECK(world.dataplane.programs.contains(program->id()) == !is_refused);
}

}  // namespace

}  // namespace xb::broker::test
