#pragma once

#include <string>

#include "base/shared_memory.hpp"
#include "base/wire.hpp"
#include "runtime/maps/map.hpp"

namespace xb::broker {

// A map's shared memory, and our mapping of it.
class MapStorage {
 public:
  // An empty map with a random seed. ENOMEM if the host cannot hold it.
  static Result<MapStorage> create(const std::string& name, const runtime::MapShape& shape);
  static Result<MapStorage> open(SharedFd memory, const runtime::MapShape& shape, u64 seed);

  [[nodiscard]] const runtime::Map& view() const { return view_; }
  [[nodiscard]] const SharedFd& memory() const { return memory_; }
  void set_id(u32 id) { view_.id = id; }
  // What it takes of the host's memory, or is entitled to.
  [[nodiscard]] u64 footprint() const;

  // Gives a large map that does not grow with use its memory, in huge pages if possible.
  Result<> preallocate() const;
  // Moves what a map that grows with use has filled into huge pages. Call it after many updates.
  void gather_pages() const;

 private:
  SharedFd memory_;
  Mapping mapping_;
  runtime::Map view_;
};

}  // namespace xb::broker
