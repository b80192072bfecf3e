#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"

// One function for each subcommand. A failure's text is one line with the cause and the cure.
namespace xb::cli {

struct RunOptions {
  bool is_private = false;
  bool exact_procfs = false;
  bool trace = false;
  char** command = nullptr;  // Ends with a null, like argv.
};

// Becomes the command, or ends as it did. Returns only on failure.
Result<> run(const RunOptions& options);

struct ServeOptions {
  std::optional<std::string> cpus;
};

Result<> serve(const ServeOptions& options);
Result<> print_status(bool as_json);
Result<> stop();

// What the supervisor runs.
Result<> run_broker_process();

}  // namespace xb::cli
