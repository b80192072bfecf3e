#include <algorithm>

#include "cli/capture/pcapng_reader.hpp"
#include "fuzz/target.hpp"

// A capture file, as `replay` reads it.
void xb::fuzz::try_pcapng(ByteView input) {
  Bytes copy(input.begin(), input.end());
  if (copy.empty()) return;
  const cli::FrameReader next =
      cli::read_pcapng({::fmemopen(copy.data(), copy.size(), "r"), std::fclose}, "input");
  for (auto record = next(); record && *record; record = next()) {
    const ByteView frame = (*record)->frame.bytes;
    require(std::search(input.begin(), input.end(), frame.begin(), frame.end()) != input.end());
  }
}
