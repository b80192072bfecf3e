#pragma once

#include "protocol/supervisor.hpp"
#include "protocol/workload.hpp"

// What the xdp-broker command asks over the control socket: one request on each connection.
namespace xb::control {

// A broker may outlive an upgrade of the command. Change this with any change below, but for a
// new request at the end of the list, which an older broker refuses with EPROTO.
constexpr u32 kVersion = 1;

// Answered with a SharedFd: a detached mount of bpffs.
struct GetMount {};

// Answered with Done, once the listener is in the vault.
struct AddSession {
  SharedFd listener;
  bool exact_procfs = false;
  SharedFd trace_output;  // May be null.
  XB_WIRE_FIELDS(listener, exact_procfs, trace_output)
};

// Answered with a std::string of JSON.
struct GetStatus {};

// Answered with a SharedFd, from which to read the lines of trace_printk.
struct OpenTrace {};

// Answered with a protocol::Listing.
struct ListProgram {
  u32 id = 0;
};

// Answered with a SharedFd, a socket that is open for as long as the capture lasts.
struct Capture {
  std::string interface;
  SharedFd network;  // The namespace in which that name counts.
  SharedFd memory;   // See protocol/capture.hpp.
  XB_WIRE_FIELDS(interface, network, memory)
};

// From the supervisor, after SIGHUP. Answered with Done.
struct Reload {
  log::Level log_level = log::Level::info;
  protocol::Policy policy;
  XB_WIRE_FIELDS(log_level, policy)
};

// Answered with a SharedFd: a pidfd of the supervisor, which ends once the interfaces are restored.
struct Stop {};

// Answered with Done, by the new supervisor, once its dataplane forwards.
struct Restart {};

// From xdp-broker-runtime, which then becomes the runtime that creates the container. Answered
// with a protocol::Admission.
struct StartContainer {
  SharedFd listener;
  std::string container_key;  // The runtime's root and the container's id.
  protocol::Workload workload;
  bool profile_allows_bpf = true;
  bool exact_procfs = false;
  XB_WIRE_FIELDS(listener, container_key, workload, profile_allows_bpf, exact_procfs)
};

// The same, for a process that joins a running container. Answered with Done.
struct EnterContainer {
  SharedFd listener;
  std::string container_key;
  bool exact_procfs = false;
  XB_WIRE_FIELDS(listener, container_key, exact_procfs)
};

// From `run` without CAP_SYS_ADMIN, on the socket for services. Answered with a ServiceAdmitted.
struct AddService {
  SharedFd listener;
  bool exact_procfs = false;
  XB_WIRE_FIELDS(listener, exact_procfs)
};

struct ServiceAdmitted {
  bool has_bpffs = false;
};

struct Request {
  // Stop comes first and is taken from any version, so that a new command can end an old broker.
  using Body = std::variant<Stop, GetMount, AddSession, GetStatus, OpenTrace, ListProgram, Reload,
                            Capture, Restart, StartContainer, EnterContainer, AddService>;

  u32 version = kVersion;
  Body body;
  XB_WIRE_FIELDS(version, body)
};

}  // namespace xb::control
