#include "dataplane/objects/program_memory.hpp"

#include "runtime/maps/array.hpp"
#include "runtime/maps/hash.hpp"

namespace xb::dataplane {
namespace {

using runtime::Map, runtime::rest_of;

ByteView in_map(const Map* map, const u8* address) {
  if (map == nullptr) return {};
  return rest_of({map->memory, runtime::memory_size(map->shape)}, address);
}

}  // namespace

void LoadedMemory::add(ByteView image, std::vector<const Map*> maps) {
  std::vector<Program> programs = programs_.get();
  programs.push_back({image, std::move(maps)});
  programs_.replace(std::move(programs), reclaimer_);
}

void LoadedMemory::remove(ByteView image) {
  std::vector<Program> programs = programs_.get();
  std::erase_if(programs, [&](const Program& each) { return each.image.data() == image.data(); });
  programs_.replace(std::move(programs), reclaimer_);
}

ByteView LoadedMemory::from(const u8* address, const void* code) const {
  for (const Program& program : programs_.get()) {
    if (rest_of(program.image, static_cast<const u8*>(code)).empty()) continue;
    ByteView found = rest_of(program.image, address);
    for (const Map* map : program.maps) {
      if (found.empty()) found = in_map(map, address);
    }
    for (const Map* map : program.maps) {
      if (found.empty() && holds_maps(map->shape)) found = in_inner_maps(*map, address);
    }
    return found;
  }
  return {};
}

ByteView LoadedMemory::in_inner_maps(const Map& outer, const u8* address) const {
  ByteView found;
  const auto search = [&](u32 id) {
    found = in_map(objects_.find_map(id), address);
    return !found.empty();
  };
  if (structure_of(outer.shape) == runtime::Structure::array) {
    for (u32 index = 0; index < outer.shape.max_entries; ++index) {
      if (search(runtime::array::id_at(outer, index))) break;
    }
    return found;
  }
  const runtime::hash::Table table(outer);
  u32 position = 0;
  while (const u32 element = runtime::hash::xb_hash_next_element(&outer, &position)) {
    if (search(runtime::load(*runtime::at<u32>(table.cell(element).first, 0)))) break;
  }
  return found;
}

}  // namespace xb::dataplane
