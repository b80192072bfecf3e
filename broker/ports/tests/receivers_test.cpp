#include "broker/ports/receivers.hpp"
#include "base/versions/catch.hpp"

namespace xb::broker {

TEST_CASE("a NIC's losses are read from its driver's own counters, each once") {
  CHECK(losses_among({{"rx_dropped", 3}, {"rx_dropped.nic", 40}}, "ice") == 3);
  CHECK(losses_among({{"rx_dropped", 40}, {"rx_missed_errors", 3}}, "i40e") == 3);
  CHECK(losses_among({{"rx_fifo_errors", 3}, {"rx_missed_errors", 2}}, "igc") == 3);
  CHECK(losses_among({{"rx_no_buffers_posted[0]", 1}, {"rx_no_buffers_posted[1]", 2}}, "gve") == 3);
  CHECK(losses_among({{"rx_out_of_buffer", 3}, {"rx_packets", 40}}, "mlx5_core") == 3);
}

}  // namespace xb::broker
