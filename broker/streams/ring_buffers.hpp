#pragma once

#include <map>

#include "base/shared_memory.hpp"
#include "broker/maps/map.hpp"
#include "broker/peers/bpffs_link.hpp"
#include "runtime/streams/ring.hpp"

namespace xb::broker {

// The ring buffers that clients have open. With FUSE passthrough a reader maps the very memory
// that programs write, and only its wake-ups pass through here. Without (before Linux 6.9) it maps
// FUSE's page cache, which may stall a writer, so records are copied there from the programs' ring.
class RingBuffers {
 public:
  explicit RingBuffers(const BpffsLink& bpffs) : bpffs_(bpffs) {}

  // A ring has readers from its first open file until its last has gone.
  Result<> open(const std::shared_ptr<Map>& map);
  void close(u32 map_id);
  // Whether it has records. The next record that asks for a wake-up then wakes those that poll it.
  bool poll(u32 map_id);

  // Copies new records and wakes their readers. Returns whether it copied any.
  bool pump();
  // Has the next record that needs copying ring the doorbell.
  void arm();
  // Whether a reader of a copy has yet to read something. Nothing tells us when it does.
  [[nodiscard]] bool awaits_readers() const;
  void wake_all();

 private:
  struct Open {
    std::shared_ptr<Map> map;
    runtime::Ring ring;
    Mapping copy;

    [[nodiscard]] bool is_copied() const { return copy.data() != nullptr; }
    [[nodiscard]] runtime::Ring readers_ring() const {
      return is_copied() ? runtime::Ring(copy.data(), ring.size()) : ring;
    }
    [[nodiscard]] bool has_unread() const {
      return readers_ring().producer() != readers_ring().consumer();
    }
  };

  bool update_copy(u32 map_id, const Open& open) const;
  void wake_readers(u32 map_id) const;

  const BpffsLink& bpffs_;
  mutable Mutex mutex_{Rank::streams};
  std::map<u32, Open> rings_;
};

}  // namespace xb::broker
