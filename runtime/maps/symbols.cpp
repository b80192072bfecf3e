#include "runtime/maps/symbols.hpp"

#include "runtime/maps/access.hpp"
#include "runtime/maps/lock.hpp"
#include "runtime/maps/queue.hpp"
#include "runtime/maps/released.hpp"

namespace xb::runtime {

void* find_map_symbol(std::string_view name) {
  struct Symbol {
    std::string_view name;
    void* address;
  };
#define XB_SYMBOL(scope, function) \
  { #function, reinterpret_cast < void*>(&scope::function) }
  static const Symbol symbols[] = {
      XB_SYMBOL(array, xb_array_write),
      XB_SYMBOL(hash, xb_hash_find),
      XB_SYMBOL(hash, xb_hash_update),
      XB_SYMBOL(hash, xb_hash_erase),
      XB_SYMBOL(hash, xb_hash_next_element),
      XB_SYMBOL(lpm, xb_lpm_find),

      XB_SYMBOL(lpm, xb_lpm_update),
      XB_SYMBOL(lpm, xb_lpm_erase),
      XB_SYMBOL(queue, xb_queue_push),
      XB_SYMBOL(queue, xb_queue_get),
      XB_SYMBOL(runtime, xb_lock_acquire),
      XB_SYMBOL(runtime, xb_lock_try),
      XB_SYMBOL(runtime, xb_lock_try_signed),
      {kReleasedHashSearch, reinterpret_cast<void*>(&hash::xb_hash_find)},
      {kReleasedLpmSearch, reinterpret_cast<void*>(&lpm::xb_lpm_find)},
  };
#undef XB_SYMBOL
  for (const Symbol& symbol : symbols) {
    if (symbol.name == name) return symbol.address;
  }
  return nullptr;
}

}  // namespace xb::runtime
