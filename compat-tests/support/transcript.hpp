#pragma once

#include <cstdio>
#include <string>

#include "compat-tests/support/outcome.hpp"

namespace compat {

// The same for both runs of a test. $COMPAT_SEED chooses another.
u64 seed();

// For tests whose expectation is "whatever Linux does". The first run writes its observations to
// the directory $COMPAT_RECORD; the second reads them from $COMPAT_REPLAY and stops at the first
// that differs. Observe nothing that may differ between two runs on Linux, such as ids or times.
class Transcript {
 public:
  Transcript();
  Transcript(const Transcript&) = delete;
  ~Transcript();

  void observe(const std::string& what, const std::string& seen);
  void observe(const std::string& what, u64 seen);
  void observe(const std::string& what, ByteView seen);
  // Success or the errno; the value is left out, since it may be an fd.
  void observe(const std::string& what, const Outcome& seen);

 private:
  std::string next_recorded_line();

  FILE* file_ = nullptr;
  bool replaying_ = false;
};

}  // namespace compat
