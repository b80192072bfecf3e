#pragma once

#include <string_view>

#include "runtime/maps/map.hpp"

// Keeps maps readable for the code that the first release compiled, which has its lookups built in.
namespace xb::runtime {

// Its lookups call these when they get stuck, and later code does not.
constexpr std::string_view kReleasedHashSearch = "xb_hash_search";
constexpr std::string_view kReleasedLpmSearch = "xb_lpm_search";

constexpr bool marks_released_code(std::string_view undefined_symbol) {
  return undefined_symbol == kReleasedHashSearch || undefined_symbol == kReleasedLpmSearch;
}

// Call it before such code can reach the map. It lasts as long as the map.
void admit_released_code(const Map& map);
// Whether no program may run during that call.
bool released_code_moves_values(const Map& map);

}  // namespace xb::runtime
