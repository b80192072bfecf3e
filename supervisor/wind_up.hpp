#pragma once

#include "protocol/supervision.hpp"
#include "supervisor/directory.hpp"
#include "supervisor/holder.hpp"

namespace xb::supervisor {

// What follows the last broker. A process of ours restores the interfaces if `detach` says so, and
// stays for as long as clients do, to let their ordinary calls through. We let go of every fd, and
// remove the state if all is detached. Returns whether it is.
bool wind_up(const Directory& directory, Holder& holder, supervision::WindUp::Detach detach);

}  // namespace xb::supervisor
