#pragma once

#include <optional>

#include "runtime/network/multipath.hpp"

// Picks a flow's route and next hop from the mirror, as the kernel's rules and tables would.
namespace xb::runtime::fib {

struct Flow {
  IpAddress source{};
  IpAddress destination{};
  u32 input_interface = 0;
  u32 output_interface = 0;  // 0 allows any.
  u32 mark = 0;
  FlowDetails details;
  bool has_custom_rules = false;
  std::optional<u32> table;  // Bypasses the rules.
};

// A path of type RTN_UNSPEC means that there is no route, or that only the kernel can decide.
template <Family family>
Path route_flow(const Network& network, const Flow& flow);

// Null where the choice depends on more than the mirror holds.
const IpAddress* choose_source(Family family, const Flow& flow, const Path& path,
                               const Sources& sources);

}  // namespace xb::runtime::fib
