#pragma once

#include <string>
#include "base/channel.hpp"

namespace xb::protocol {

// Messages have no versions, so only processes of one build may talk. An upgrade that replaces the
// files under a running supervisor would otherwise mix two.
extern const char kBuildId[];

// The first message to a process that we start.
inline Result<> announce_build(const Channel& child) { return child.send(std::string(kBuildId)); }

inline Result<> require_same_build(const Channel& parent) {
  const Result<std::string> theirs = parent.receive<std::string>();
  if (!theirs && theirs.error().code != EPROTO) return fail(theirs.error());
  if (theirs && *theirs == kBuildId) return {};
  return fail(EPROTO,
              "this executable is of {}, and the process that started it of {}; install all parts "
              "of one build, and restart `xdp-broker serve`",
              kBuildId, theirs.value_or("an older one"));
}

}  // namespace xb::protocol
