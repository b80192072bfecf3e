#pragma once

#include <charconv>
#include <optional>
#include <string>

#include "base/types.hpp"

// The symbols of a compiled program, which is a position-independent ELF relocatable object. Its
// other undefined symbols are the runtime's native functions and the C library's.
namespace xb::protocol {

// Names all that compiled code has built in: these symbols, the runtime's native functions, and the
// layouts of maps, contexts and runtime::Execution. Users store objects under it, so it may only
// grow. system-tests/released/ holds such an object.
constexpr std::string_view kNativeInterface =
    "027d0c801b2eab2a5aa89b222585e0cae8233aefdfc4e4b338cc111bc92ff8cc";

// A runtime::Function.
constexpr const char* kEntrySymbol = "xb.entry";
// Optional: a runtime::BurstFunction.
constexpr const char* kBurstSymbol = "xb.burst.3";
// Optional: a runtime::RepeatFunction.
constexpr const char* kRepeatSymbol = "xb.burst";
// Optional: a runtime::ScoutFunction. Stored objects may have an "xb.scout", which can leave the
// verified paths and must never run.
constexpr const char* kScoutSymbol = "xb.scout.4";
// Optional: a runtime::ScoutFunction for round 0, which guesses what small hash maps hold.
constexpr const char* kQuickScoutSymbol = "xb.scout.quick.2";
// Followed by the number of the function: a runtime::Function that helpers call back.
constexpr const char* kCallbackPrefix = "xb.callback.";

inline std::optional<u32> callback_index(std::string_view symbol) {
  if (!symbol.starts_with(kCallbackPrefix)) return std::nullopt;
  symbol.remove_prefix(std::string_view(kCallbackPrefix).size());
  u32 index = 0;
  const auto parsed = std::from_chars(symbol.begin(), symbol.end(), index);
  if (parsed.ec != std::errc() || parsed.ptr != symbol.end()) return std::nullopt;
  return index;
}

// The "addresses" of these are the fields of a runtime::Map. `map` is its index in the job.
inline std::string map_memory_symbol(u32 map) { return "xb.memory." + std::to_string(map); }
inline std::string map_seed_symbol(u32 map) { return "xb.seed." + std::to_string(map); }
inline std::string map_id_symbol(u32 map) { return "xb.id." + std::to_string(map); }

// The cell that holds the code of the extension for the job's nth replaced function.
inline std::string extension_symbol(u32 nth) { return "xb.extension." + std::to_string(nth); }

}  // namespace xb::protocol
