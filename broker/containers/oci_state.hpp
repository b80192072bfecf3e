#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "oci/config.hpp"

namespace xb::broker {

// What a runtime says when it hands over a listener: the OCI "container process state".
struct OciState {
  // The profile's listenerMetadata, or else the container's id. A pod's author chooses its profile,
  // so there it is always the id.
  std::string name;
  pid_t process = 0;
  size_t listener_index = 0;  // Among the fds that came with it.
  std::string bundle;
  oci::Annotations annotations;
};

// EAGAIN if the text is not, or not yet, whole JSON.
Result<OciState> parse_oci_state(std::string_view text);

}  // namespace xb::broker
