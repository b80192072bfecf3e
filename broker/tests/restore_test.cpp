#include <random>

#include "base/versions/catch.hpp"
#include "broker/tests/rig.hpp"
#include "runtime/maps/elements.hpp"

namespace xb::broker::test {
namespace {

// All that a client can see.
std::string visible_state(const Rig& rig) {
  std::string text;
  for (const auto& map : rig.registry.all<Map>()) {
    text += fmt::format("map {} frozen {} owner {}:", map->id(), map->is_frozen(),
                        map->record().owner.type);
    for (u32 key = 0; key < map->shape().max_entries; ++key) {
      u64 value = 0;
      runtime::read_element(map->view(), &key, &value);
      text += fmt::format(" {}", value);
    }
    text += '\n';
  }
  for (const auto& program : rig.registry.all<Program>()) {
    text += fmt::format("program {} of '{}':", program->id(), rig.tenants.owner_of(*program));
    for (const auto& map : program->maps()) text += fmt::format(" map {}", map->id());
    for (const auto& [function, by] : program->replacements())
      text += fmt::format(" {} by {}", function, by->id());
    text += '\n';
  }
  for (const auto& link : rig.registry.all<Link>()) text += link->fdinfo();
  for (const u32 index : rig.namespaces.only->indexes) {
    const XdpState state = rig.attachments.find(1, index).value_or(XdpState{});
    text +=
        fmt::format("v{} {} {} {}\n", index, name_of(state.mode), state.program_id, state.link_id);
  }
  return text;
}

void check_that_dataplane_follows(const Rig& rig) {
  for (const u32 index : rig.namespaces.only->indexes) {
    const u32 attached = rig.attachments.find(1, index).value_or(XdpState{}).program_id;
    REQUIRE((rig.world.ports.contains(index) ? rig.world.ports.at(index) : 0) == attached);
    if (attached != 0) REQUIRE(rig.world.dataplane.programs.contains(attached));
  }
  for (const u32 id : rig.world.dataplane.maps) REQUIRE(rig.registry.find<Map>(id));
  for (const auto& [id, bound] : rig.world.dataplane.programs) {
    const auto program = rig.registry.find<Program>(id);
    REQUIRE(program);
    std::vector<u32> linked;
    for (const auto& [function, extension] : program->replacements()) {
      linked.push_back(extension->id());
      REQUIRE(rig.world.dataplane.programs.contains(extension->id()));
    }
    REQUIRE(rig.running_extensions(id) == linked);
  }
}

// Does what clients do, at random. Many operations are refused, which is as good a test.
class RandomClient {
 public:
  explicit RandomClient(u32 seed) : random_(seed) {}

  u32 below(size_t limit) { return random_() % limit; }

  // Returns whether it wrote to a map's memory, which a copy of the world shares.
  bool act(Rig& rig) {
    const auto map = any<Map>(rig, [](const Map&) { return true; });
    const auto program =
        any<Program>(rig, [](const Program& each) { return each.type() == BPF_PROG_TYPE_XDP; });
    const auto extension =
        any<Program>(rig, [](const Program& each) { return each.type() == BPF_PROG_TYPE_EXT; });
    const auto link = any<Link>(rig, [](const Link&) { return true; });
    const u32 ifindex = 1 + below(3);
    const auto pin_if_made = [&](const auto& made) {
      if (made) rig.pin(*made);
    };
    const u32 choice = below(17);
    if (choice == 0)
      rig.pin(rig.new_map(below(2) == 0 ? BPF_MAP_TYPE_ARRAY : BPF_MAP_TYPE_PROG_ARRAY));
    if (choice == 1) load(rig, map);
    if (choice == 2) rig.pin(rig.new_extension());
    if (choice == 3)
      (void)rig.attachments.change(rig.interface(ifindex),
                                   {.flags = below(2) * XDP_FLAGS_SKB_MODE, .program = program});
    if (choice == 4) (void)rig.attachments.change(rig.interface(ifindex), {});
    if (choice == 5 && program) pin_if_made(rig.link(ifindex, program));
    if (choice == 6 && link && program) (void)link->update(program, nullptr);
    if (choice == 7 && link) (void)link->detach();
    if ((choice == 8 || choice == 9) && program && extension)
      pin_if_made(rig.link(*extension, *program, below(3)));
    if (choice == 10 && map) (void)map->freeze([] { return false; });
    if (choice == 11 && map && program) (void)program->bind(map);
    if (choice == 12) rig.restart_dataplane();
    if (choice == 13) rig.publisher.converge();
    if (choice == 14 && program && map && map->type().holds_programs() && is_pinned(rig, *map)) {
      REQUIRE(rig.publisher.publish(*program));
      REQUIRE(map->references()->store(bytes_of(below(2)), {.object = program}, BPF_ANY));
      return true;
    }
    if (choice > 14 && !rig.world.pins.empty()) {
      rig.world.unpin(std::next(rig.world.pins.begin(), below(rig.world.pins.size()))->first);
    }
    return false;
  }

 private:
  template <typename T, typename Wanted>
  std::shared_ptr<T> any(const Rig& rig, Wanted wanted) {
    auto all = rig.registry.all<T>();
    std::erase_if(all, [&](const auto& each) { return !wanted(*each); });
    return all.empty() ? nullptr : all[below(all.size())];
  }

  static bool is_pinned(const Rig& rig, const Object& object) {
    return std::any_of(rig.world.pins.begin(), rig.world.pins.end(),
                       [&](const auto& pin) { return pin.second == reference_to(object); });
  }

  void load(Rig& rig, const std::shared_ptr<Map>& map) {
    const auto program = map ? rig.new_program({map}) : rig.new_program();
    const SessionOptions options{.container = below(2) == 0 ? "tenant" : ""};
    REQUIRE(rig.tenants.claim({.options = options, .client = {-1, 0, 0}}, *program));
    rig.pin(program);
  }

  std::mt19937 random_;
};

TEST_CASE("a broker that is restored at any point has the same state", "[broker]") {
  const u32 seed = GENERATE(range(1, 13));
  RandomClient client(seed);
  auto rig = std::make_unique<Rig>();
  u32 interruptions = 0;
  for (u32 step = 0; step < 250; ++step) {
    CAPTURE(seed, step);
    const std::string before = visible_state(*rig);
    std::vector<World> moments;
    rig->store.before_change = [&] { moments.push_back(rig->world); };
    const bool shares_memory = client.act(*rig);
    rig->handles.settle();
    rig->store.before_change = [] {};
    const std::string after = visible_state(*rig);
    check_that_dataplane_follows(*rig);

    // Killed within an operation, it has carried out all of that or nothing.
    if (!moments.empty() && !shares_memory) {
      const Rig interrupted(moments[client.below(moments.size())]);
      const std::string state = visible_state(interrupted);
      if (state != before) REQUIRE(state == after);
      check_that_dataplane_follows(interrupted);
      ++interruptions;
    }
    if (client.below(4) == 0) {
      auto next = std::make_unique<Rig>(rig->world);
      REQUIRE(visible_state(*next) == after);
      REQUIRE(next->world.dataplane.programs == rig->world.dataplane.programs);
      REQUIRE(next->world.dataplane.maps == rig->world.dataplane.maps);
      REQUIRE(next->world.records.size() == rig->world.records.size());
      rig = std::move(next);
    }
  }
  CHECK(interruptions > 50);
}

}  // namespace

}  // namespace xb::broker::test
