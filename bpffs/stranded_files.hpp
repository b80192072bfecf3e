#pragma once

#include <map>
#include <set>
#include "bpffs/protocol.hpp"

namespace xb::bpffs {

// Clients' object fds on a connection that ended with its holders. No RELEASE will come for them,
// yet a link must last as long as its fd does, so procfs is searched instead.
class StrandedFiles {
 public:
  using File = std::pair<dev_t, ObjectRef>;

  void add(const File& file) { places_[file]; }
  [[nodiscard]] bool empty() const { return places_.empty(); }
  // Those that no process has open any longer.
  std::set<File> take_closed();

 private:
  Result<> search();

  std::map<File, std::string> places_;  // An fd's link in procfs, where each was last seen.
};

}  // namespace xb::bpffs
