#include "base/versions/catch.hpp"
#include "dataplane/af_xdp/xsk_memory.hpp"
#include "dataplane/ports/lasting_counters.hpp"

namespace xb::dataplane {

TEST_CASE("a socket has more buffers than the NIC's ring takes, while the port's fit in memory") {
  CHECK(XskMemory::least_ring_for(2048, 64) == 4096);  // The default of ice.
  CHECK(XskMemory::least_ring_for(8160, 4) == 8192);   // Its most.
  CHECK(XskMemory::least_ring_for(8160, 256) == 1024);
}

TEST_CASE("a port has lost what its NIC's count has grown by, also across a reset") {
  LastingCounters::Queue queue;
  queue.note_nic_losses(1000, true);
  queue.note_nic_losses(1007, false);
  queue.note_nic_losses(2, false);
  CHECK(queue.total().dropped(protocol::DropCause::no_buffer) == 9);
}

}  // namespace xb::dataplane
