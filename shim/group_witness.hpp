#pragma once

#include "base/channel.hpp"
#include "base/process/process.hpp"

namespace xb::shim {

// Nothing in a signal says whether it was sent to us or to our whole process group. This child
// does nothing but belong to the group: what it has got too was sent to all.
class GroupWitness {
 public:
  // Every signal must be blocked.
  static Result<GroupWitness> start();

  // Call it once for each signal that we receive. The kernel signals a group's newest member first.
  [[nodiscard]] bool has_got(int signal) const;
  void stop() { process_.kill_and_reap(); }

 private:
  [[nodiscard]] bool ask(int signal) const;

  Channel questions_;
  Process process_;
};

}  // namespace xb::shim
