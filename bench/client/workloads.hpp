#pragma once

#include <string>
#include <vector>

#include "bench/client/side.hpp"
#include "compat-tests/support/frames.hpp"

namespace bench {

struct Workload {
  std::string name;
  std::string title;
  // It uses a hash, LRU, LPM or checksum helper, and so counts toward the geometric mean.
  bool typical = false;
  std::string source = name;  // In bench/workloads.
  u32 flows = 16384;
  u32 repeat = 1'000'000;  // In each timed round.
  FrameSpec frame;
  std::vector<std::pair<std::string, u32>> max_entries;  // Where they are not the example's.
  void (*prepare)(Side& side) = nullptr;
  std::vector<std::string> outputs;  // The maps that it writes.
  std::string ring;                  // Drained after each round.
  // Any other verdict from the last repeat means that an error path was measured.
  std::vector<u32> verdicts = {XDP_PASS};
};

constexpr u32 kRoutes = 750'000;
// Moves the process into a network namespace with that many routes.
void build_routing_table(Side& side);

const std::vector<Workload>& workloads();

}  // namespace bench
