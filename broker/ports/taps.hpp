#pragma once

#include "broker/network/namespace.hpp"

// Tap devices. Their fds do not block.
namespace xb::broker {

// These two work in the calling thread's namespace. EEXIST if the name is taken.
Result<Fd> create_tap(const std::string& name);
Result<Fd> open_persistent_tap(const std::string& name);

// It may have been renamed or moved. EBADFD if it has been deleted. Its namespace is not watched.
Result<InterfaceRef> locate_tap(const SharedFd& tap);

Result<> delete_interface(const InterfaceRef& interface);

}  // namespace xb::broker
