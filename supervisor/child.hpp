#pragma once

#include <chrono>

#include "base/channel.hpp"
#include "base/process/process.hpp"
#include "base/process/pulse.hpp"
#include "supervisor/succession.hpp"

namespace xb::supervisor {

// A process that the supervisor keeps running, and the channel to it.
class Child {
 public:
  using Clock = std::chrono::steady_clock;

  Child(std::string name, Command command, RosterFile& roster, state::Roster::Seat seat)
      : name_(std::move(name)), command_(std::move(command)), roster_(roster), seat_(seat) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Process& process() const { return process_; }
  [[nodiscard]] const Channel& channel() const { return channel_; }
  [[nodiscard]] bool holds_locks_as(u32 name) const {
    return process_ && roster_.name_in(seat_) == name;
  }
  // When to start it; never while it runs.
  [[nodiscard]] Clock::time_point due() const { return process_ ? Clock::time_point::max() : due_; }
  // Whether this one has come as far as to do its work.
  [[nodiscard]] bool is_up() const { return is_up_; }
  // Why none can start, if that is so.
  [[nodiscard]] const std::optional<Error>& trouble() const { return trouble_; }

  // A failure is trouble.
  bool start();
  void note_up();
  // It has hung up, which it does only by ending.
  void close_channel();
  // Whether it is dead in all but name: a debugger that holds one of its threads delays its exit.
  [[nodiscard]] bool lingers() const;
  void note_last_words(Error error) { last_words_ = std::move(error); }
  // Kills it if it is hung. Call it once in each PulseWatch::kLookPeriod.
  void check_pulse();
  void kill(std::string_view reason);
  // Once its process has ended or lingers, and its last messages are read. It logs an end that is
  // news.
  Result<Exit> reap(bool is_expected);

  // For a dataplane: leaves it running, for a successor to end.
  PreviousDataplane pass_on();

 private:
  Result<> spawn_enrolled();
  void note_trouble(Error error);

  std::string name_;
  Command command_;
  RosterFile& roster_;
  state::Roster::Seat seat_;
  Process process_;
  Channel channel_;
  PulseWatch pulse_;
  bool is_up_ = false;
  bool is_killed_ = false;
  Clock::time_point hung_up_;
  std::vector<Process> lingering_;
  std::optional<Error> last_words_;
  std::optional<Error> trouble_;
  Clock::time_point started_;
  Clock::time_point due_;
  std::chrono::milliseconds interval_{0};
};

}  // namespace xb::supervisor
