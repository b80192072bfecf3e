#pragma once

#include <vector>

#include "base/fd.hpp"

namespace xb::shim {

struct FilterOptions {
  bool exact_procfs = false;
  // A container's earlier filter traps 32-bit calls too, and has lost its listener. Only a trap of
  // ours outranks that, and keeps them from ENOSYS.
  bool traps_other_architectures = false;
};

// Puts this thread, and all that it starts from now on, under the filter, and returns the listener.
// A trapped call blocks until a broker has the listener, so make none before.
Result<Fd> install_filter(const FilterOptions& options);

// While the result is held, the next new fd gets a number at which using it is not trapped. Moving
// an fd out of a window afterwards would be trapped too.
std::vector<Fd> skip_trap_windows();

}  // namespace xb::shim
