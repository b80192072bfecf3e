#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "base/result.hpp"

namespace xb::broker {

// What a runtime says when it hands over a listener: the OCI "container process state".
struct OciState {
  std::string name;  // The profile's listenerMetadata, or else the container's id.
  pid_t process = 0;
  size_t listener_index = 0;  // Among the fds that came with it.
};

// EAGAIN if the text is not, or not yet, whole JSON.
Result<OciState> parse_oci_state(std::string_view text);

}  // namespace xb::broker
