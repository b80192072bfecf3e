#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace xb::oci {

// A command line of runc or crun, as far as we need to understand it.
struct Invocation {
  static Invocation parse(std::span<char* const> words);

  // The runtime that does the work. It is the same for every command of one engine.
  [[nodiscard]] Result<std::string> find_runtime() const;

  // Our own options, which come before the command.
  std::string broker_directory;
  std::string runtime;

  std::vector<std::string> arguments;  // All the others, for the runtime.
  std::string root;
  std::string log;
  bool has_crun_option = false;
  std::string command;
  std::string bundle = ".";
  std::string config = "config.json";  // In the bundle.
  std::string process;                 // The file that describes what `exec` starts.
  std::string id;
};

}  // namespace xb::oci
