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

// What is given here overrides the config file.
struct ServeOptions {
  std::optional<std::string> config_path;
  std::optional<std::string> cpus;
  std::vector<std::string> ports;  // Each NAME=DEVICE.
  std::vector<std::string> eal_arguments;
  std::optional<std::string> log_level;
  std::optional<std::string> metrics;
  std::optional<std::string> store;
  std::optional<std::string> secret_key;
  std::vector<std::string> trusted_keys;
  std::string ready_file;
  bool takes_over = false;
  bool always_spin = false;
  bool fail_open = false;
  bool kernel_fallback = false;
  bool check_only = false;
};

Result<> serve(const ServeOptions& options);

Result<> generate_key(const std::string& path);

struct TopOptions {
  double interval_seconds = 1;
  unsigned count = 0;  // 0 goes on for ever.
};

Result<> top(const TopOptions& options);
Result<> trace();
Result<> dump_program(unsigned id);
Result<> doctor(const std::vector<std::string>& interfaces);
Result<> print_status(bool as_json);
Result<> restart();
Result<> stop();

struct CaptureOptions {
  std::string interface;
  std::string output;               // Empty prints a line for each frame; "-" is stdout.
  std::vector<std::string> filter;  // The words of a pcap filter.
  unsigned count = 0;               // 0 goes on until a signal.
};

Result<> capture(const CaptureOptions& options);

struct ReplayOptions {
  std::string object;
  std::string input;
  std::string output;
  std::string program;     // Empty is the object's only XDP program.
  char** own_arguments{};  // To start again under a private broker.
};

Result<> replay(const ReplayOptions& options);

struct ContainerOptions {
  std::string config_path;
  std::string name;
  std::string runtime = "runc";
};

Result<> patch_oci_config(const ContainerOptions& options);
Result<> print_seccomp_profile(const ContainerOptions& options);

struct CcOptions {
  std::string key_path;
  std::vector<std::string> clang_arguments;
};

Result<> compile_and_sign(const CcOptions& options);

// docs/compatibility.md
Result<> print_compatibility();

// What the supervisor runs.
Result<> run_broker_process();
Result<> run_wind_up_process();

}  // namespace xb::cli
