#pragma once

#include <cstdio>
#include <string>

#include "compat-tests/support/kernel.hpp"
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

  // Whether this is the second run, and the current test has a transcript.
  static bool is_on_record();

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

// For a transcript that older kernels write otherwise. There the broker is held to one that a newer
// kernel has left, as scripts/vm-test arranges. It must come before the Transcript is made.
#define COMPARE_WITH_LINUX(major, minor)                                                       \
  SKIP_UNLESS(::compat::kernel_at_least(major, minor) || ::compat::Transcript::is_on_record(), \
              "it compares with Linux " #major "." #minor " or later")
