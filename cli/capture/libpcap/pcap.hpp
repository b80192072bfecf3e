#pragma once

#include <memory>
#include <string>

#include "cli/capture/capture_file.hpp"

// What we use of libpcap, whose header clashes with <linux/bpf.h>.
namespace xb::cli {

// An expression as tcpdump takes it. An empty one matches every frame.
class PcapFilter {
 public:
  static Result<PcapFilter> compile(const std::string& expression);
  [[nodiscard]] bool matches(const Passage::Frame& frame) const;

 private:
  struct Code;
  std::shared_ptr<Code> code_;
};

Result<FrameReader> read_pcap(File file, const std::string& path);

}  // namespace xb::cli
