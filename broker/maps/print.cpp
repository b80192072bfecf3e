#include "broker/maps/print.hpp"

#include <bpf/btf.h>

#include <algorithm>

#include "base/bytes.hpp"
#include "broker/common/btf_types.hpp"
#include "runtime/maps/elements.hpp"

namespace xb::broker {
namespace {

constexpr size_t kLongestPrint = 256U << 20;

// In Latin-1, as the kernel has it.
bool is_printable(u8 byte) { return (byte >= ' ' && byte <= '~') || byte >= 0xa0; }

// Prints data by its type, compactly and without names. libbpf's dumper has the same mode, but
// differs from the kernel's in bitfields, booleans, strings and sections.
class DataPrinter {
 public:
  DataPrinter(const ::btf* types, std::string& text) : types_(types), text_(text) {}

  void print(u32 type_id, ByteView data) {
    const btf_type* type = btf__type_by_id(types_, btf__resolve_type(types_, type_id));
    const i64 size = btf__resolve_size(types_, type_id);
    if (type == nullptr || size < 0 || static_cast<u64>(size) > data.size()) return;
    if (text_.size() > kLongestPrint) return;
    data = data.first(size);
    if (btf_is_composite(type)) return print_struct(type, data);
    if (btf_is_array(type)) return print_array(*btf_array(type), data);
    if (btf_is_datasec(type)) return print_section(type, data);
    if (btf_is_any_enum(type)) return print_enum(type, data);
    if (btf_is_int(type)) return print_integer(type, data);
    if (btf_is_ptr(type)) return put("0x{:016x}", static_cast<u64>(bits_of(data, 0, 64)));
    put("<unsupported kind:{}>", btf_kind(type));
  }

 private:
  using Wide = unsigned __int128;

  template <typename... Args>
  void put(fmt::format_string<const Args&...> format, const Args&... args) {
    text_ += fmt::format(format, args...);
  }

  static Wide bits_of(ByteView data, u64 offset, u32 count) {
    Wide value = 0;
    for (u64 bit = offset; bit < offset + std::min(count, 128U) && bit / 8 < data.size(); ++bit) {
      value |= Wide{data[bit / 8] >> bit % 8 & 1U} << (bit - offset);
    }
    return value;
  }

  static i64 signed_value(ByteView data) {
    const u32 unused = 64 - std::clamp<u32>(data.size(), 1, 8) * 8;
    return static_cast<i64>(static_cast<u64>(bits_of(data, 0, 64)) << unused) >> unused;
  }

  void print_integer(const btf_type* type, ByteView data) {
    const u32 bits = btf_int_bits(type);
    const Wide value = bits_of(data, btf_int_offset(type), bits);
    if (bits != data.size() * 8 || bits > 64) return put("{:#x}", value);
    if ((btf_int_encoding(type) & BTF_INT_SIGNED) != 0) return put("{}", signed_value(data));
    put("{}", value);
  }

  void print_enum(const btf_type* type, ByteView data) {
    const u64 value = bits_of(data, 0, 64);
    for (u32 index = 0; index < btf_vlen(type); ++index) {
      const bool wide = btf_is_enum64(type);
      const u64 known = wide ? btf_enum64_value(btf_enum64(type) + index)
                             : static_cast<u32>(btf_enum(type)[index].val);
      if (known != value) continue;
      return put("{}", btf_name_at(types_, wide ? btf_enum64(type)[index].name_off
                                                : btf_enum(type)[index].name_off));
    }
    if (btf_kflag(type)) return put("{}", signed_value(data));
    put("{}", value);
  }

  void print_struct(const btf_type* type, ByteView data) {
    text_ += '{';
    for (u32 index = 0; index < btf_vlen(type); ++index) {
      const u32 offset = btf_member_bit_offset(type, index);
      if (const u32 bits = btf_member_bitfield_size(type, index)) {
        put("{:#x}", bits_of(data, offset, bits));
      } else {
        print(btf_members(type)[index].type, data.subspan(std::min<u64>(offset / 8, data.size())));
      }
      text_ += ',';
    }
    text_ += '}';
  }

  // An array of bytes is taken for a string, and ends at its first zero.
  void print_array(const struct btf_array& array, ByteView data) {
    const u64 step = array.nelems != 0 ? data.size() / array.nelems : 0;
    const btf_type* element = btf__type_by_id(types_, btf__resolve_type(types_, array.type));
    const bool is_text = step == 1 && element != nullptr && btf_is_int(element);
    text_ += '[';
    for (u64 offset = 0; offset < data.size() && !(is_text && data[offset] == 0); offset += step) {
      if (is_text && is_printable(data[offset])) {
        put("'{}'", static_cast<char>(data[offset]));
      } else {
        print(array.type, data.subspan(offset, step));
      }
      text_ += ',';
    }
    text_ += ']';
  }

  void print_section(const btf_type* section, ByteView data) {
    put("section (\"{}\") = {{", btf_name_at(types_, section->name_off));
    for (u32 index = 0; index < btf_vlen(section); ++index) {
      const btf_var_secinfo& variable = btf_var_secinfos(section)[index];
      if (index > 0) text_ += ',';
      print(variable.type, data.subspan(std::min<u64>(variable.offset, data.size())));
    }
  }

  const ::btf* types_;
  std::string& text_;
};

}  // namespace

Result<std::string> print_elements(const runtime::Map& map, const ::btf* types, u32 key_type_id,
                                   u32 value_type_id) {
  std::string text =
      "# WARNING!! The output is for debug purpose only\n"
      "# WARNING!! The output format will change\n";
  DataPrinter printer(types, text);
  const bool per_cpu = is_per_cpu(map.shape);
  const u64 stride = value_stride(map.shape);
  const runtime::Slice slice{per_cpu ? runtime::Slice::each : runtime::Slice::one};
  Bytes key(map.shape.key_size);
  Bytes values(stride * (per_cpu ? map.shape.cpus : 1));
  for (u32 count = 0; count < map.shape.max_entries; ++count) {
    if (runtime::next_key(map, count > 0 ? key.data() : nullptr, key.data()) != 0) break;
    if (runtime::read_element(map, key.data(), values.data(), slice) != 0) continue;
    if (key_type_id != 0) {
      printer.print(key_type_id, key);
      text += ": ";
    }
    if (!per_cpu) printer.print(value_type_id, values);
    for (u32 cpu = 0; per_cpu && cpu < map.shape.cpus; ++cpu) {
      text += fmt::format("{}\n\tcpu{}: ", cpu == 0 ? "{" : "", cpu);
      printer.print(value_type_id, ByteView(values).subspan(cpu * stride));
    }
    text += per_cpu ? "\n}\n" : "\n";
    if (text.size() > kLongestPrint) return fail(EFBIG, "the map is too large to print; dump it");
  }
  return text;
}

}  // namespace xb::broker
