#pragma once

#include <vector>

#include "base/fd.hpp"

namespace xb::shim {

// Puts this thread, and all that it starts from now on, under the filter, and returns the listener.
// A trapped call blocks until a broker has the listener, so make none before.
Result<Fd> install_filter(bool exact_procfs);

// While the result is held, the next new fd gets a number at which using it is not trapped. Moving
// an fd out of a window afterwards would be trapped too.
std::vector<Fd> skip_trap_windows();

}  // namespace xb::shim
