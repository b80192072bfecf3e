#pragma once

#include "base/shared_memory.hpp"
#include "base/wire.hpp"
#include "protocol/state.hpp"

namespace xb::supervisor {

// The mounts and files that protocol/state.hpp lists. The broker's directory is claimed.
class StateDirectory {
 public:
  explicit StateDirectory(const std::string& broker_directory) : paths_(broker_directory) {}

  [[nodiscard]] const state::Paths& paths() const { return paths_; }
  // The first is true of remains too.
  [[nodiscard]] bool exists() const;
  [[nodiscard]] bool is_whole() const;
  // Passes if there is no state.
  [[nodiscard]] Result<> check_version() const;
  // Makes empty state unless there is some. The mounts last as long as the mount namespace.
  [[nodiscard]] Result<> create() const;
  // The kernel detaches the steering programs, if nobody has.
  void remove() const;

  // Adds the way out to a message about state that cannot be read.
  [[nodiscard]] Error explain(Error error) const;

 private:
  [[nodiscard]] std::string unfinished_mark() const { return paths_.root + "/unfinished"; }

  state::Paths paths_;
};

// Writes state::Roster.
class RosterFile {
 public:
  static Result<RosterFile> open(const std::string& path);

  // Whether no process has ever worked with this state.
  [[nodiscard]] bool is_unused() const { return roster().last_name == 0; }
  [[nodiscard]] const SharedFd& for_reading() const { return for_reading_; }
  [[nodiscard]] u32 name_in(state::Roster::Seat seat) const { return roster().names[seat]; }
  u32 give_new_name(state::Roster::Seat seat);
  // With 0, once that process has ended.
  void set(state::Roster::Seat seat, u32 name) { roster().names[seat] = name; }

 private:
  [[nodiscard]] state::Roster& roster() const { return *memory_.as<state::Roster>(); }

  Mapping memory_;
  SharedFd for_reading_;
};

}  // namespace xb::supervisor
