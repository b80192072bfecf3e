#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/capture/pcapng.hpp"

struct pcap;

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

// The Ethernet frames of a pcap or pcapng file.
class PcapReader {
 public:
  struct Record {
    u64 nanoseconds = 0;
    Passage::Frame frame;  // Valid until the next is read.
  };

  // "-" is stdin.
  static Result<PcapReader> open(const std::string& path);
  // Empty at the end.
  Result<std::optional<Record>> next();

 private:
  std::shared_ptr<pcap> handle_;
  std::string path_;
  u64 count_ = 0;
};

}  // namespace xb::cli
