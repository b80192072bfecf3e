#include "runtime/helpers/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <optional>

#include "runtime/helpers/ctype.hpp"
#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {
namespace {

// What follows a percent sign.
struct Conversion {
  enum class Kind { integer, character, string, user_string, pointer, symbol, ipv4, ipv6 };
  static constexpr u32 kMaxWidth = (1U << 23) - 1;

  Kind kind = Kind::integer;
  char letter = 0;  // Of an integer: d, i, u, x or X. Of an address: I, or i for its plain form.
  bool wide = false;
  bool left_aligned = false;
  bool zero_padded = false;
  char positive_sign = 0;
  u32 width = 0;
};

class FormatParser {
 public:
  explicit FormatParser(std::string_view format) : rest_(format) {}

  // Moves to the next conversion; false at the end.
  template <typename OnLiteral>
  bool skip_literal(OnLiteral on_literal) {
    while (!rest_.empty()) {
      if (take("%%")) {
        on_literal('%');
      } else if (take("%")) {
        return true;
      } else {
        on_literal(take_one());
      }
    }
    return false;
  }

  std::optional<Conversion> take_conversion() {
    Conversion conversion;
    take_flags_and_width(conversion);
    if (take("p")) return take_pointer(conversion);
    if (take("s")) return ending_word(conversion, Conversion::Kind::string);
    if (take("c")) return as(conversion, Conversion::Kind::character);
    conversion.wide = take("ll") || take("l");
    if (!next_is_one_of("diuxX")) return std::nullopt;
    conversion.letter = take_one();
    return conversion;
  }

 private:
  static Conversion as(Conversion conversion, Conversion::Kind kind) {
    conversion.kind = kind;
    return conversion;
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char take_one() {
    const char taken = rest_.front();
    rest_.remove_prefix(1);
    return taken;
  }

  [[nodiscard]] bool next_is_one_of(std::string_view set) const {
    return !rest_.empty() && set.find(rest_.front()) != std::string_view::npos;
  }

  [[nodiscard]] bool word_goes_on() const {
    return !rest_.empty() && latin1::is_alphanumeric(rest_.front());
  }

  [[nodiscard]] std::optional<Conversion> ending_word(const Conversion& conversion,
                                                      Conversion::Kind kind) const {
    if (word_goes_on()) return std::nullopt;
    return as(conversion, kind);
  }

  void take_flags_and_width(Conversion& conversion) {
    while (next_is_one_of("0+- ")) {
      const char flag = take_one();
      conversion.zero_padded |= flag == '0';
      conversion.left_aligned |= flag == '-';
      if (flag == '+' || (flag == ' ' && conversion.positive_sign == 0)) {
        conversion.positive_sign = flag;
      }
    }
    while (!rest_.empty() && latin1::is_digit(rest_.front())) {
      conversion.width =
          std::min(conversion.width * 10 + (take_one() - '0'), Conversion::kMaxWidth);
    }
  }

  std::optional<Conversion> take_pointer(Conversion conversion) {
    if (!word_goes_on()) return as(conversion, Conversion::Kind::pointer);
    if (take("ks")) return ending_word(conversion, Conversion::Kind::string);
    if (take("us")) return ending_word(conversion, Conversion::Kind::user_string);
    conversion.letter = rest_.front();
    if (next_is_one_of("Kx")) {
      conversion.kind = Conversion::Kind::pointer;
    } else if (next_is_one_of("sSB")) {
      conversion.kind = Conversion::Kind::symbol;
    } else if (take("I4") || take("i4")) {
      conversion.kind = Conversion::Kind::ipv4;
    } else if (take("I6") || take("i6")) {
      conversion.kind = Conversion::Kind::ipv6;
    } else {
      return std::nullopt;
    }
    // The kernel takes the rest of the word for modifiers, and ignores them.
    while (word_goes_on()) take_one();
    return conversion;
  }

  std::string_view rest_;
};

// A conversion with its argument.
struct Field {
  Conversion conversion;
  u64 number = 0;
  std::string_view text;
};

// Copies what the arguments point at. As in the kernel they all share 512 bytes, which is what
// cuts long strings short.
class ArgumentStore {
 public:
  explicit ArgumentStore(const OwnMemory& memory) : memory_(memory) {}

  // Nothing once the space has run out.
  std::optional<Field> capture(const Conversion& conversion, u64 argument) {
    Field field{conversion, argument};
    switch (conversion.kind) {
      case Conversion::Kind::character:
        return reserve(1) ? std::optional(field) : std::nullopt;
      case Conversion::Kind::string:
      case Conversion::Kind::user_string:
        if (left() == 0) return std::nullopt;
        // No user process stands behind a packet, so a user's address is never readable.
        field.text = copy_string(conversion.kind == Conversion::Kind::string ? argument : 0);
        return field;
      case Conversion::Kind::ipv4:
      case Conversion::Kind::ipv6:
        return capture_address(conversion, argument);
      default:
        used_ = round_up(used_, sizeof(u32));
        const bool narrow = conversion.kind == Conversion::Kind::integer && !conversion.wide;
        return reserve(narrow ? sizeof(u32) : sizeof(u64)) ? std::optional(field) : std::nullopt;
    }
  }

 private:
  [[nodiscard]] size_t left() const { return sizeof(bytes_) - used_; }

  bool reserve(size_t size) {
    if (size > left()) return false;
    used_ += size;
    return true;
  }

  std::string_view copy_string(u64 address) {
    char* start = bytes_ + used_;
    const i64 size = std::max<i64>(memory_.read_string(start, left(), address), 1);
    used_ += size;
    return {start, static_cast<size_t>(size - 1)};
  }

  std::optional<Field> capture_address(const Conversion& conversion, u64 pointer) {
    const bool is_ipv4 = conversion.kind == Conversion::Kind::ipv4;
    const bool plain = conversion.letter == 'i';
    u8 address[16];
    memory_.read(address, is_ipv4 ? 4 : 16, pointer);
    char text[40];
    char* end = text;
    for (int i = 0; i < (is_ipv4 ? 4 : 16); ++i) {
      if (is_ipv4) {
        end = fmt::format_to(end, "{}{:0{}}", i > 0 ? "." : "", address[i], plain ? 3 : 1);
      } else {
        end = fmt::format_to(end, "{}{:02x}", !plain && i > 0 && i % 2 == 0 ? ":" : "", address[i]);
      }
    }
    char* start = bytes_ + used_;
    if (!reserve(end - text + 1)) return std::nullopt;
    return Field{{.kind = Conversion::Kind::string}, 0, {start, std::copy(text, end, start)}};
  }

  const OwnMemory& memory_;
  char bytes_[512];
  size_t used_ = 0;
};

// Counts all that it is given, and keeps what fits.
class TextWriter {
 public:
  explicit TextWriter(std::span<char> out) : out_(out) {}

  void put(char character, size_t count = 1) {
    if (length_ < out_.size()) {
      std::fill_n(&out_[length_], std::min(count, out_.size() - length_), character);
    }
    length_ += count;
  }

  void put(const Field& field) {
    Conversion conversion = field.conversion;
    const auto character = static_cast<char>(field.number);
    switch (conversion.kind) {
      case Conversion::Kind::integer:
        return put_integer(conversion, field.number);
      case Conversion::Kind::pointer:
        conversion.zero_padded |= conversion.width == 0;
        if (conversion.width == 0) conversion.width = 16;
        return put_digits(conversion, 0, "{:x}", field.number);
      case Conversion::Kind::symbol:
        conversion.zero_padded = false;
        return put_digits(conversion, 0, "{:#x}", field.number);
      case Conversion::Kind::character:
        return put_padded(conversion, 0, {&character, 1}, false);
      default:
        return put_padded(conversion, 0, field.text, false);
    }
  }

  i64 finish() {
    if (!out_.empty()) out_[std::min(length_, out_.size() - 1)] = '\0';
    return static_cast<i64>(length_);
  }

 private:
  void put_integer(const Conversion& conversion, u64 bits) {
    if (conversion.letter == 'd' || conversion.letter == 'i') {
      const i64 value = conversion.wide ? static_cast<i64>(bits) : static_cast<i32>(bits);
      if (value < 0) return put_digits(conversion, '-', "{}", -static_cast<u64>(value));
      return put_digits(conversion, conversion.positive_sign, "{}", value);
    }
    const u64 value = conversion.wide ? bits : static_cast<u32>(bits);
    if (conversion.letter == 'x') return put_digits(conversion, 0, "{:x}", value);
    if (conversion.letter == 'X') return put_digits(conversion, 0, "{:X}", value);
    put_digits(conversion, 0, "{}", value);
  }

  void put_digits(const Conversion& conversion, char sign, fmt::format_string<u64&> style,
                  u64 value) {
    char digits[24];
    put_padded(conversion, sign, {digits, fmt::format_to(digits, style, value)},
               conversion.zero_padded);
  }

  void put_padded(const Conversion& conversion, char sign, std::string_view body, bool with_zeros) {
    const size_t size = body.size() + (sign != 0 ? 1 : 0);
    const size_t padding = conversion.width > size ? conversion.width - size : 0;
    if (!conversion.left_aligned && !with_zeros) put(' ', padding);
    if (sign != 0) put(sign);
    if (!conversion.left_aligned && with_zeros) put('0', padding);
    for (const char character : body) put(character);
    if (conversion.left_aligned) put(' ', padding);
  }

  std::span<char> out_;
  size_t length_ = 0;
};

bool is_forbidden_in_format(u8 character) {
  return character < 0x80 && latin1::is_control(character) && !latin1::is_space(character);
}

}  // namespace

i64 format_text(std::span<char> out, std::string_view format, std::span<const u64> arguments,
                const OwnMemory& memory) {
  if (std::any_of(format.begin(), format.end(), is_forbidden_in_format)) return -EINVAL;

  // All is checked and copied first: a failure must leave `out` alone, and strings may lie in it.
  ArgumentStore store(memory);
  Field fields[kMaxFormatArguments];
  size_t count = 0;
  for (FormatParser parser(format); parser.skip_literal([](char) {}); ++count) {
    const std::optional<Conversion> conversion = parser.take_conversion();
    if (!conversion || count == std::min(arguments.size(), kMaxFormatArguments)) return -EINVAL;
    const std::optional<Field> field = store.capture(*conversion, arguments[count]);
    if (!field) return -ENOSPC;
    fields[count] = *field;
  }

  TextWriter writer(out);
  FormatParser parser(format);
  const auto put_literal = [&](char character) { writer.put(character); };
  for (size_t i = 0; parser.skip_literal(put_literal) && i < count; ++i) {
    parser.take_conversion();
    writer.put(fields[i]);
  }
  return writer.finish();
}

}  // namespace xb::runtime
