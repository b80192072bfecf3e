#pragma once

#include "base/types.hpp"

// The kernel's character classes: those of Latin-1, whatever the locale.
namespace xb::runtime::latin1 {

constexpr bool is_digit(u8 c) { return c >= '0' && c <= '9'; }
constexpr bool is_space(u8 c) { return c == ' ' || (c >= '\t' && c <= '\r') || c == 0xa0; }
constexpr bool is_control(u8 c) { return c < ' ' || (c >= 0x7f && c < 0xa0); }

constexpr bool is_alphanumeric(u8 c) {
  const bool ascii_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
  return is_digit(c) || ascii_letter || (c >= 0xc0 && c != 0xd7 && c != 0xf7);
}

}  // namespace xb::runtime::latin1
