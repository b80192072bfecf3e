#pragma once

#include "supervisor/holder.hpp"
#include "supervisor/installation.hpp"
#include "supervisor/state_directory.hpp"
#include "supervisor/supervisor.hpp"

namespace xb::supervisor {

// A dataplane that forwards on while a successor starts. Its channel is all that a build must
// understand of another's: see supervision::Welcome.
struct PreviousDataplane {
  Process process;
  SharedFd channel;
};

// How a supervisor becomes the executable on disk, under the same pid, and how that one turns back
// into it if it cannot serve. docs/state.md describes what every build must keep to.
class Succession {
 public:
  // First the new executable runs as a trial, with our arguments, to check all that it can.
  static Result<Inquiry> start_trial(const Installation& ours);
  static Result<> judge_trial(Inquiry& trial, const Installation& ours);
  static Failure refusal(const Error& cause);
  static bool is_trial();
  static Result<> pass_trial(const StateDirectory& state);

  // Whether a supervisor became this process.
  static bool is_successor();
  // Whether systemd has kept the way back to an earlier supervisor.
  static bool is_offered_way_back();

  // Gives the holder the fds that the predecessor's had.
  explicit Succession(Holder& holder) : holder_(holder) {}
  Result<> inherit();

  // These are passed on too, but not to systemd. Each may be null.
  SharedFd& lock() { return own_["lock"]; }
  SharedFd& lifeline() { return own_["lifeline"]; }
  SharedFd& requester() { return own_["requester"]; }  // The connection of `restart`.
  PreviousDataplane previous_dataplane;

  // Whether we are the old build once more, after the new one has failed.
  [[nodiscard]] bool has_fallen_back() const { return failure_.has_value(); }
  // What we ran with then.
  [[nodiscard]] Result<std::pair<Installation, Config>> former_self() const;
  [[nodiscard]] bool can_fall_back() const;
  // Holds what a successor needs to turn back into us.
  Result<> keep_way_back(const Installation& ours, const Config& config);
  // `systemctl restart` tells of a failure only if we exit. So we do, and the next start falls
  // back.
  Result<> keep_failure(const Error& failure);
  std::optional<Error> take_kept_failure();
  // Until finish(), a failure can fall back.
  Result<> begin(const Installation& ours, const Config& config);
  // Answers `restart`, and from then on we do not fall back. Returns the answer's error, if any.
  std::string finish(const Result<>& outcome);

  // All that a successor gets, by name, and how it takes that.
  [[nodiscard]] Result<HeldFds> belongings() const;
  Result<> adopt(const HeldFds& belongings);

  // These return only on failure.
  Failure hand_over(const Installation& ours, const Config& config);
  Failure fall_back(const Error& failure);

 private:
  Failure become(Command command);

  Holder& holder_;
  bool is_finished_ = false;
  HeldFds own_;
  std::optional<std::string> failure_;
};

void answer_restart(const SharedFd& connection, const Result<>& outcome);

}  // namespace xb::supervisor
