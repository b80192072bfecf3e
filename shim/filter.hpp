#pragma once

#include "base/fd.hpp"

namespace xb::shim {

// Puts this thread, and all that it starts from now on, under the filter, and returns the listener.
// A trapped call blocks until a broker has the listener, so make none before.
Result<Fd> install_filter(bool exact_procfs);

// The same fd, at a number where using it is not a trapped call.
Result<Fd> outside_trap_windows(Fd fd);

}  // namespace xb::shim
