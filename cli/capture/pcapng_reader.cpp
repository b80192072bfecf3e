#include "cli/capture/pcapng_reader.hpp"

#include <algorithm>

#include "cli/capture/pcapng_format.hpp"

namespace xb::cli {
namespace {

constexpr u32 kLargestBlock = u32{16} << 20;
constexpr size_t kMostInterfaces = 65'536;
constexpr u64 kNanosecondsInSecond = 1'000'000'000;

// Takes a block's fields from its front, in the section's byte order.
class Fields {
 public:
  Fields(ByteView bytes, bool is_swapped) : rest_(bytes), is_swapped_(is_swapped) {}

  Result<ByteView> bytes(size_t size) {
    if (size > rest_.size()) return fail(EINVAL, "a block is shorter than its contents");
    const ByteView taken = rest_.first(size);
    rest_ = rest_.subspan(std::min<size_t>(round_up(size, sizeof(u32)), rest_.size()));
    return taken;
  }

  template <typename Number>
  Result<Number> number() {
    std::optional<Number> value = leading_value<Number>(rest_);
    if (!value) return fail(EINVAL, "a block is shorter than its fields");
    rest_ = rest_.subspan(sizeof(Number));
    const ByteSpan raw = writable_bytes_of(*value);
    if (is_swapped_) std::reverse(raw.begin(), raw.end());
    return *value;
  }

  [[nodiscard]] size_t left() const { return rest_.size(); }

 private:
  ByteView rest_;
  bool is_swapped_;
};

struct RecordedInterface {
  u16 link = 0;
  u32 snap_length = 0;
  u64 ticks_in_second = 1'000'000;
  u64 offset_seconds = 0;

  [[nodiscard]] u64 nanoseconds(u64 ticks) const {
    const auto scaled = static_cast<unsigned __int128>(ticks) * kNanosecondsInSecond;
    return static_cast<u64>(scaled / ticks_in_second) + offset_seconds * kNanosecondsInSecond;
  }
};

// The top bit chooses between powers of two and of ten.
Result<u64> ticks_in_second(u8 resolution) {
  constexpr u8 kBinary = 0x80;
  u64 ticks = 1;
  for (int left = resolution & ~kBinary; left > 0; --left) {
    if (__builtin_mul_overflow(ticks, (resolution & kBinary) != 0 ? 2 : 10, &ticks))
      return fail(EINVAL, "an interface has the time resolution {}", resolution);
  }
  return ticks;
}

class PcapngReader {
 public:
  PcapngReader(File file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

  Result<std::optional<RecordedFrame>> next() {
    const Result<std::optional<Packet>> packet = next_packet();
    if (!packet) {
      return fail(EINVAL, "{} is cut off or damaged after frame {}: {}", path_, count_,
                  packet.error().text());
    }
    if (!*packet) return std::nullopt;
    const auto& [interface, ticks, frame] = **packet;
    ++count_;
    if (interface.link != pcapng::kEthernetLink) {
      return fail(EINVAL,
                  "frame {} of {} has the link type {}, and XDP needs Ethernet; capture on "
                  "Ethernet interfaces, not on `any`, or keep their frames with `tshark -Y eth -w`",
                  count_, path_, interface.link);
    }
    return RecordedFrame{interface.nanoseconds(ticks), frame};
  }

 private:
  struct Packet {
    RecordedInterface interface;
    u64 ticks = 0;
    Passage::Frame frame;
  };

  Result<std::optional<Packet>> next_packet() {
    using enum pcapng::BlockType;
    while (std::ungetc(std::getc(file_.get()), file_.get()) != EOF) {
      const auto [type, body] = TRY(read_block());
      const Fields fields(body, is_swapped_);
      if (type == section) TRY(start_section(fields));
      if (type == interface) TRY(add_interface(fields));
      if (type == simple_packet) return TRY(parse_simple_packet(fields));
      if (type == packet || type == old_packet) return TRY(parse_packet(fields, type == packet));
    }
    if (std::ferror(file_.get()) != 0) return fail_errno("cannot read on");
    return std::nullopt;
  }

  Result<> fill_block(size_t from, size_t to) {
    block_.resize(to);
    if (std::fread(block_.data() + from, 1, to - from, file_.get()) == to - from) return {};
    return fail(EINVAL, "it ends within a block");
  }

  Result<std::pair<pcapng::BlockType, ByteView>> read_block() {
    // A type and the length at both ends. In a section's header, the byte order comes third.
    constexpr size_t kSmallest = 3 * sizeof(u32);
    TRY(fill_block(0, kSmallest));
    if (leading_value<pcapng::BlockType>(block_) == pcapng::BlockType::section) {
      is_swapped_ =
          leading_value<u32>(ByteView(block_).last(sizeof(u32))) != pcapng::kByteOrderMark;
      has_section_ = true;
    }
    if (!has_section_) return fail(EINVAL, "it starts like no pcap or pcapng file");
    Fields head(block_, is_swapped_);
    const auto type = TRY(head.number<pcapng::BlockType>());
    const u32 length = TRY(head.number<u32>());
    if (length < kSmallest || length > kLargestBlock || length % sizeof(u32) != 0)
      return fail(EINVAL, "a block claims {} bytes, and we take up to {}", length, kLargestBlock);
    TRY(fill_block(kSmallest, length));
    if (TRY(Fields(ByteView(block_).last(sizeof(u32)), is_swapped_).number<u32>()) != length)
      return fail(EINVAL, "the lengths at the two ends of a block differ");
    return std::pair(type, ByteView(block_).subspan(2 * sizeof(u32), length - kSmallest));
  }

  Result<> start_section(Fields fields) {
    if (TRY(fields.number<u32>()) != pcapng::kByteOrderMark)
      return fail(EINVAL, "a section has no byte order mark");
    if (const u16 version = TRY(fields.number<u16>()); version != pcapng::kMajorVersion)
      return fail(EINVAL, "a section has version {} of pcapng", version);
    interfaces_.clear();
    return {};
  }

  Result<> add_interface(Fields fields) {
    if (interfaces_.size() == kMostInterfaces)
      return fail(EINVAL, "a section has more than {} interfaces", kMostInterfaces);
    RecordedInterface added{.link = TRY(fields.number<u16>())};
    TRY(fields.number<u16>());  // Reserved.
    added.snap_length = TRY(fields.number<u32>());
    while (fields.left() > 0) {
      const auto code = TRY(fields.number<pcapng::Option>());
      if (code == pcapng::Option::end) break;
      const u16 size = TRY(fields.number<u16>());
      Fields value(TRY(fields.bytes(size)), is_swapped_);
      if (code == pcapng::Option::time_offset) added.offset_seconds = TRY(value.number<u64>());
      if (code != pcapng::Option::time_resolution) continue;
      const u8 resolution = TRY(value.number<u8>());
      added.ticks_in_second = TRY(ticks_in_second(resolution));
    }
    interfaces_.push_back(added);
    return {};
  }

  [[nodiscard]] Result<RecordedInterface> interface_at(u32 index) const {
    if (index < interfaces_.size()) return interfaces_[index];
    return fail(EINVAL, "a frame is from interface {}, which is not described", index);
  }

  [[nodiscard]] Result<Packet> parse_packet(Fields fields, bool has_wide_index) const {
    const u32 index = has_wide_index ? TRY(fields.number<u32>()) : TRY(fields.number<u16>());
    if (!has_wide_index) TRY(fields.number<u16>());  // A count of drops.
    const u64 high = TRY(fields.number<u32>());
    const u64 low = TRY(fields.number<u32>());
    const u32 kept = TRY(fields.number<u32>());
    const u32 length = TRY(fields.number<u32>());
    const RecordedInterface interface = TRY(interface_at(index));
    const ByteView frame = TRY(fields.bytes(kept));
    return Packet{interface, high << 32 | low, {frame, length}};
  }

  [[nodiscard]] Result<Packet> parse_simple_packet(Fields fields) const {
    const RecordedInterface first = TRY(interface_at(0));
    const u32 length = TRY(fields.number<u32>());
    const u32 kept = first.snap_length == 0 ? length : std::min(length, first.snap_length);
    const ByteView frame = TRY(fields.bytes(kept));
    return Packet{first, 0, {frame, length}};
  }

  File file_;
  std::string path_;
  Bytes block_;
  bool has_section_ = false;
  bool is_swapped_ = false;
  std::vector<RecordedInterface> interfaces_;
  u64 count_ = 0;
};

}  // namespace

FrameReader read_pcapng(File file, std::string path) {
  return [reader = std::make_shared<PcapngReader>(std::move(file), std::move(path))] {
    return reader->next();
  };
}

}  // namespace xb::cli
