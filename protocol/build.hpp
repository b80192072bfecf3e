#pragma once

#include <string>
#include "base/channel.hpp"

namespace xb::protocol {

// Messages have no versions, so only processes of one build may talk.
extern const char kBuildId[];

// With this as its one argument, a helper executable prints its build and exits.
constexpr std::string_view kBuildFlag = "--build";

inline bool print_build_if_asked(int argc, char** argv) {
  if (argc != 2 || argv[1] != kBuildFlag) return false;
  fmt::print("{}", static_cast<const char*>(kBuildId));
  return true;
}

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
