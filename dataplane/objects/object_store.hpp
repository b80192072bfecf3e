#pragma once

#include "dataplane/cpu_slots.hpp"
#include "protocol/objects.hpp"
#include "runtime/xdp_frame.hpp"

namespace xb::dataplane {

// Owns the loaded maps, code and network mirrors, and publishes them in runtime::Objects.
class ObjectStore {
 public:
  ObjectStore(runtime::Objects& objects, runtime::Host& host, CpuSlots& slots);
  ~ObjectStore();

  // For the control thread only.
  Result<> handle(const protocol::ObjectRequest& request);

  // For the holder of a CPU slot; cheap enough for once a burst. Null if it is not mirrored.
  [[nodiscard]] const runtime::Network* find_network(u64 network_id) const;
};

}  // namespace xb::dataplane
