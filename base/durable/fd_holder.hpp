#pragma once

#include <map>
#include "base/wire.hpp"

namespace xb {

using HeldFds = std::map<std::string, SharedFd>;

// Keeps fds open, by name, for this process's successor. They are lost only if every holder dies.
// A name is short, and of letters, digits and dashes.
class FdHolder {
 public:
  virtual ~FdHolder() = default;
  virtual Result<> hold(const std::string& name, SharedFd fd) = 0;
  virtual void release(const std::string& name) = 0;
};

}  // namespace xb
