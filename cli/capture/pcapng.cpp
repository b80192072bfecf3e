#include "cli/capture/pcapng.hpp"

#include <linux/bpf.h>
#include <unistd.h>

#include <algorithm>

#include "cli/capture/pcapng_format.hpp"

namespace xb::cli {
namespace {

using pcapng::BlockType;
using pcapng::Option;

constexpr u8 kNanoseconds = 9;

struct [[gnu::packed]] XdpVerdictOption {
  u8 kind = 2;
  u64 verdict = 0;
};

class Block {
 public:
  explicit Block(BlockType type) { numbers(type, u32{0}); }

  template <typename... Numbers>
  Block& numbers(Numbers... values) {
    (append(bytes_of(values)), ...);
    return *this;
  }

  Block& padded(ByteView data) {
    append(data);
    bytes_.resize(round_up(bytes_.size(), sizeof(u32)));
    return *this;
  }

  Block& option(Option code, ByteView value) {
    return numbers(code, static_cast<u16>(value.size())).padded(value);
  }

  // Its length stands at both ends.
  Bytes finish() {
    option(Option::end, {});
    const auto length = static_cast<u32>(bytes_.size() + sizeof(u32));
    numbers(length);
    std::copy_n(bytes_of(length).begin(), sizeof(length), bytes_.begin() + sizeof(BlockType));
    return std::move(bytes_);
  }

 private:
  void append(ByteView data) { bytes_.insert(bytes_.end(), data.begin(), data.end()); }

  Bytes bytes_;
};

Block packet_block(u32 interface, const Passage& passage, const Passage::Frame& frame, u64 id) {
  return std::move(Block(BlockType::packet)
                       .numbers(interface, static_cast<u32>(passage.nanoseconds >> 32),
                                static_cast<u32>(passage.nanoseconds),
                                static_cast<u32>(frame.bytes.size()), frame.length)
                       .padded(frame.bytes)
                       .option(Option::packet_id, bytes_of(id))
                       .option(Option::queue, bytes_of(passage.queue)));
}

}  // namespace

const char* verdict_name(u32 verdict) {
  constexpr const char* kNames[] = {"XDP_ABORTED", "XDP_DROP", "XDP_PASS", "XDP_TX",
                                    "XDP_REDIRECT"};
  return kNames[verdict <= XDP_REDIRECT ? verdict : u32{XDP_ABORTED}];
}

Result<PcapngWriter> PcapngWriter::create(const std::string& path, const std::string& name) {
  if (path == "-" && ::isatty(STDOUT_FILENO) != 0) {
    return fail(EINVAL, "pcapng is not for a terminal; name a file, or pipe it to `tshark -r -`");
  }
  File file(path == "-" ? stdout : std::fopen(path.c_str(), "we"), std::fclose);
  if (!file) return fail_errno("cannot write {}", path);
  PcapngWriter writer(std::move(file), path);
  constexpr i64 kUnknownLength = -1;
  TRY(writer.put(
      Block(BlockType::section)
          .numbers(pcapng::kByteOrderMark, pcapng::kMajorVersion, u16{0}, kUnknownLength)
          .option(Option::application, contents_of(std::string("xdp-broker " XB_VERSION)))
          .finish()));
  for (const char* place : {"@entry", "@exit"}) {
    TRY(writer.put(Block(BlockType::interface)
                       .numbers(pcapng::kEthernetLink, u16{0}, u32{0})
                       .option(Option::interface_name, contents_of(name + place))
                       .option(Option::time_resolution, bytes_of(kNanoseconds))
                       .finish()));
  }
  return writer;
}

Result<> PcapngWriter::write(const Passage& passage) {
  const u64 id = ++passages_;
  TRY(put(packet_block(0, passage, passage.before, id).finish()));
  return put(packet_block(1, passage, passage.after, id)
                 .option(Option::verdict, bytes_of(XdpVerdictOption{.verdict = passage.verdict}))
                 .option(Option::comment, contents_of(std::string(verdict_name(passage.verdict))))
                 .finish());
}

Result<> PcapngWriter::put(ByteView block) {
  if (std::fwrite(block.data(), block.size(), 1, file_.get()) == 1) return {};
  return fail_errno("cannot write {}", path_);
}

Result<> PcapngWriter::flush() {
  if (std::fflush(file_.get()) == 0) return {};
  return fail_errno("cannot write {}", path_);
}

}  // namespace xb::cli
