#pragma once

#include <map>

#include "base/fd.hpp"
#include "dataplane/objects/native_code.hpp"

namespace xb::dataplane {

// Keeps /tmp/perf-PID.map, where `perf` looks for the names of generated code. It outlives the
// process so that a profile can be read later, until the next dataplane removes it. Where it cannot
// be written, programs simply have no names.
class PerfMap {
 public:
  // Opens files, so it comes before the process confines itself.
  PerfMap();

  void add(u32 program_id, const std::string& program_name, const NativeCode& code);
  // The names stay in the file until other code may have taken their addresses.
  void remove(u32 program_id) { lines_.erase(program_id); }

 private:
  Fd file_;
  std::map<u32, std::string> lines_;
};

}  // namespace xb::dataplane
