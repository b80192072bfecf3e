#include <algorithm>
#include <cerrno>
#include <charconv>
#include <limits>
#include <string_view>

#include "runtime/helpers/ctype.hpp"
#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {
namespace {

// The kernel looks no further than this past the sign.
constexpr size_t kMaxNumberLength = 63;

struct ParsedNumber {
  i64 consumed = 0;  // Or a negative errno.
  u64 magnitude = 0;
  bool negative = false;
};

bool has_hex_prefix(std::string_view text) {
  return text.starts_with("0x") || text.starts_with("0X");
}

int guess_base(std::string_view text) {
  constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";
  if (has_hex_prefix(text) && text.find_first_of(kHexDigits, 2) == 2) return 16;
  return text.starts_with('0') ? 8 : 10;
}

ParsedNumber parse_number(std::string_view text, u64 base) {
  if (base != 0 && base != 8 && base != 10 && base != 16) return {-EINVAL};
  std::string_view rest = text;
  while (!rest.empty() && latin1::is_space(rest.front())) rest.remove_prefix(1);
  ParsedNumber number{.negative = rest.starts_with('-')};
  rest = rest.substr(number.negative ? 1 : 0, kMaxNumberLength);
  if (base == 0) base = guess_base(rest);
  if (base == 16 && has_hex_prefix(rest)) rest.remove_prefix(2);

  const std::from_chars_result parsed = std::from_chars(rest.data(), rest.data() + rest.size(),
                                                        number.magnitude, static_cast<int>(base));
  if (parsed.ec == std::errc::result_out_of_range) return {-ERANGE};
  if (parsed.ec != std::errc()) return {-EINVAL};
  number.consumed = parsed.ptr - text.data();
  return number;
}

}  // namespace

i64 xb_strtol(Execution*, const char* text, u64 size, u64 base, i64* result) {
  *result = 0;
  const ParsedNumber number = parse_number({text, size}, base);
  if (number.consumed < 0) return number.consumed;
  const u64 largest = u64{std::numeric_limits<i64>::max()} + (number.negative ? 1 : 0);
  if (number.magnitude > largest) return -ERANGE;
  *result = static_cast<i64>(number.negative ? -number.magnitude : number.magnitude);
  return number.consumed;
}

i64 xb_strtoul(Execution*, const char* text, u64 size, u64 base, u64* result) {
  *result = 0;
  const ParsedNumber number = parse_number({text, size}, base);
  if (number.consumed < 0) return number.consumed;
  if (number.negative) return -EINVAL;
  *result = number.magnitude;
  return number.consumed;
}

}  // namespace xb::runtime
