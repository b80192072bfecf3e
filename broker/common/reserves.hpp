#pragma once

#include <string>
#include "base/fd.hpp"
#include "base/types.hpp"

namespace xb::broker {

// What clients must leave, so that this broker can serve and the next can start. Ask before taking
// something for good.

// Maps leave more than clients do, so that a client can still come and remove some.
enum class SpareFds : u16 { beside_clients = 128, beside_maps = 256 };

// `newest` is the fd that was opened for it.
Result<> check_spare_fds(const std::string& purpose, const Fd& newest, SpareFds spare);
Result<> check_spare_threads(const std::string& purpose);

}  // namespace xb::broker
