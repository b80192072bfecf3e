#pragma once

#include "broker/calls/sessions.hpp"
#include "broker/handles/handles.hpp"
#include "broker/ports/ports.hpp"
#include "broker/publish/publisher.hpp"

namespace xb::broker {

// The parts that an operator is told about.
struct Status {
  const std::string& directory;
  const Registry& registry;
  const Tenants& tenants;
  DataplaneLink& dataplane;
  const Publisher& publisher;
  Handles& handles;
  Ports& ports;
  const Sessions& sessions;
  const Refusals& refusals;

  // What `xdp-broker status --json` prints. docs/commands.md lists the fields.
  [[nodiscard]] std::string describe() const;
  // What a program's listing is made from.
  [[nodiscard]] Result<protocol::CompileJob> job_of(u32 program_id) const;
};

// The same JSON, for the supervisor to give while no broker can start. Its lists are empty.
std::string describe_outage(const protocol::Outage& outage);

}  // namespace xb::broker
