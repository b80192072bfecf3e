#pragma once

#include <array>

#include "broker/bpf/request.hpp"
#include "broker/verify/verifier.hpp"

namespace xb::broker {

// A program as a client submits it, copied once and with its fds resolved.
struct Submission {
  ProgramDescription description;
  std::array<u8, BPF_TAG_SIZE> tag{};
  std::vector<std::shared_ptr<Map>> maps;  // One for each of the description's.
  std::shared_ptr<Btf> btf;
};

// A failure's `why` is a line for the verifier's log.
Result<Submission> read_submission(Request& request);

}  // namespace xb::broker
