#include "cli/capture/capture_file.hpp"

#include "cli/capture/libpcap/pcap.hpp"
#include "cli/capture/pcapng_format.hpp"
#include "cli/capture/pcapng_reader.hpp"

namespace xb::cli {

Result<FrameReader> open_capture_file(const std::string& path) {
  File file(path == "-" ? stdin : std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return fail_errno("cannot read {}", path);
  // A pipe cannot be rewound, and one byte tells the formats apart.
  const int first = std::ungetc(std::getc(file.get()), file.get());
  if (first == static_cast<u8>(pcapng::BlockType::section))
    return read_pcapng(std::move(file), path);
  return read_pcap(std::move(file), path);
}

}  // namespace xb::cli
