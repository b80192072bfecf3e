#pragma once

#include <array>
#include <functional>

#include "base/wire.hpp"
#include "broker/client/client.hpp"

namespace xb::broker {

// Given to a client that a signal interrupted: the kernel restarts the call or makes it EINTR.
constexpr int kERESTARTSYS = 512;

// How a trapped call ends, if not with an Error. An Error with a `why` is logged as well.
struct Reply {
  static Reply success(i64 value = 0) { return {.value = value}; }
  // Lets the kernel run a call that is none of our business. Never use it after an error of ours.
  static Reply leave_to_kernel() { return {.leaves_to_kernel = true}; }
  // Gives the client `file`, at the lowest free number unless one is given, and returns the number.
  static Reply new_fd(Fd file, bool close_on_exec = true, int number = -1) {
    return {.file = std::move(file), .close_on_exec = close_on_exec, .number = number};
  }

  i64 value = 0;
  bool leaves_to_kernel = false;
  Fd file;
  bool close_on_exec = false;
  int number = -1;
};

// Who is behind one seccomp listener, and how to treat them.
struct SessionOptions {
  bool exact_procfs = false;
  SharedFd trace_output;  // Gets a line for each emulated call, unless null.
  std::string container;  // Its tenant; empty for `run`.
  // The rest is for containers of xdp-broker-runtime.
  std::string container_key;
  // If the first process is the runtime: when it started, which tells it from a later one.
  std::optional<u64> runtime_started;
  // If not, only a grant lets it use bpf(), and its own capabilities do not count there.
  bool profile_allows_bpf = true;
  XB_WIRE_FIELDS(exact_procfs, trace_output, container, container_key, runtime_started,
                 profile_allows_bpf)
};

// One trapped system call.
struct Call {
  const SessionOptions& options;
  pid_t first_process;
  Client client;
  u32 arch;
  int number;
  std::array<u64, 6> args;
  // Call it before anything slow: another thread then serves the session's other calls.
  std::function<void()> let_others_run;
  // Set by a handler to have the listener closed after the reply.
  bool ends_session = false;
};

// A row of a table of trapped calls.
struct Syscall {
  int number;
  const char* name;
  std::function<Result<Reply>(Call&)> handler;
  // Whether a new broker may run it again when its predecessor died in it. If not, it gives EINTR.
  bool repeatable;
  // It may wait for ever, so a broker that ends does not wait for it.
  bool may_block = false;
};

}  // namespace xb::broker
