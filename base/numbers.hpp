#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace xb {

// Nothing unless the whole text is a number that fits.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

}  // namespace xb
