#pragma once

#include "base/result.hpp"

namespace xb {

// Whether this thread has the capability, a CAP_* number, in its own user namespace.
bool has_capability(int capability);

// Keeps the capabilities in hand, and ensures that exec can never give any to this thread or to the
// threads that it starts. A process that has threads by the time of drop_privileges() calls this
// before it starts them, because the kernel keeps these settings for each thread.
Result<> forbid_new_privileges();

// For good, and for every thread: becomes user and group 65534 with no other group and no
// capability, cannot be traced or dumped, and keeps end_with_parent() in force. A process that may
// not change its user drops the rest. Fails if any thread is left with a privilege.
Result<> drop_privileges();

}  // namespace xb
