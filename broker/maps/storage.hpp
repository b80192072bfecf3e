#pragma once

#include <string>

#include "base/shared_memory.hpp"
#include "broker/state/vault.hpp"
#include "runtime/maps/map.hpp"

namespace xb::broker {

// A map's shared memory, and our mapping of it.
class MapStorage {
 public:
  // All that another process needs to map it.
  struct Memory {
    SharedFd fd;
    u64 seed = 0;
    bool grows_with_use = false;
    XB_WIRE_FIELDS(fd, seed, grows_with_use)
  };

  // ENOMEM if the host could not hold all of it.
  static Result<> check_room(const std::string& name, const runtime::MapShape& shape);
  // That of an empty map, with a random seed. ENOMEM if the host cannot hold it.
  static Result<Memory> allocate(Vault& vault, const std::string& name,
                                 const runtime::MapShape& shape, bool always_grows = false);
  static Result<MapStorage> open(const Memory& memory, const runtime::MapShape& shape, u32 id = 0);
  // The memory of a mappable array of the kernel's.
  static Result<MapStorage> open_kernel_array(int file, const runtime::MapShape& shape, u32 id);
  // A map that no record will name.
  static Result<MapStorage> create(const std::string& name, const runtime::MapShape& shape);

  [[nodiscard]] const runtime::Map& view() const { return view_; }
  [[nodiscard]] ByteSpan bytes() const { return {mapping_.data(), mapping_.size()}; }
  [[nodiscard]] const SharedFd& memory() const { return memory_.fd; }

  // What it takes of the host's memory, or is entitled to.
  [[nodiscard]] u64 footprint() const;

  // Gives a large map that does not grow with use its memory, in huge pages if possible.
  Result<> preallocate() const;
  // Moves what a map that grows with use has filled into huge pages. Call it after many updates.
  void gather_pages() const;

 private:
  Memory memory_;
  Mapping mapping_;
  runtime::Map view_;
};

}  // namespace xb::broker
