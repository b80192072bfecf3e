#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace xb::cli {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

// One run of a program.
struct Passage {
  struct Frame {
    ByteView bytes;
    u32 length = 0;  // On the wire, if `bytes` is cut short.
  };
  u64 nanoseconds = 0;
  u32 queue = 0;
  u32 verdict = 0;
  Frame before;
  Frame after;
};

// "XDP_DROP" and so on. Any other number counts as XDP_ABORTED.
const char* verdict_name(u32 verdict);

// Writes each passage as two packets, on the interfaces NAME@entry and NAME@exit, with one packet
// id. The second has the verdict. libpcap cannot write this format.
class PcapngWriter {
 public:
  // "-" is stdout.
  static Result<PcapngWriter> create(const std::string& path, const std::string& name);

  Result<> write(const Passage& passage);
  Result<> flush();

 private:
  PcapngWriter(File file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}
  Result<> put(ByteView block);

  File file_;
  std::string path_;
  u64 passages_ = 0;
};

}  // namespace xb::cli
