#include "runtime/network/symbols.hpp"

#include "runtime/network/helpers.hpp"

namespace xb::runtime {

void* find_network_symbol(std::string_view name) {
  if (name == "xb_fib_lookup") return reinterpret_cast<void*>(&xb_fib_lookup);
  if (name == "xb_fib_search") return reinterpret_cast<void*>(&xb_fib_search);
  if (name == "xb_skb_fib_lookup") return reinterpret_cast<void*>(&xb_skb_fib_lookup);
  if (name == "xb_check_mtu") return reinterpret_cast<void*>(&xb_check_mtu);
  if (name == "xb_skb_check_mtu") return reinterpret_cast<void*>(&xb_skb_check_mtu);
  return nullptr;
}

}  // namespace xb::runtime
