#pragma once

#include "bpffs/server.hpp"
#include "protocol/control.hpp"
#include "protocol/reports.hpp"
#include "protocol/supervision.hpp"
#include "supervisor/child.hpp"
#include "supervisor/directory.hpp"
#include "supervisor/holder.hpp"
#include "supervisor/stand_in.hpp"
#include "supervisor/takeover.hpp"

namespace xb::supervisor {

// Why the overseer has ended the broker.
enum class Ending : u8 {
  stop,     // Detach everything.
  leave,    // Keep everything for a later `serve`.
  restart,  // Become the new executable, which has passed its trial, or yield to a newcomer.
};

// The supervisor's loop. It keeps a broker and a dataplane running, and waits for neither.
class Overseer {
 public:
  struct Parts {
    const Supervision& supervision;
    const Directory& directory;
    const Installation& installation;
    Config& config;
    ServiceManager& manager;
    Holder& holder;
    Succession& succession;
    Takeover& takeover;
    RosterFile& roster;
    bpffs::Server& bpffs;
    supervision::Welcome sockets;
    int signals;
    bool is_first;  // No supervisor became this one.
  };

  explicit Overseer(Parts parts);

  // Fails if the first broker or dataplane cannot start. A dataplane that still forwards afterwards
  // is the succession's.
  Result<Ending> run();

 private:
  using Clock = Child::Clock;

  void start(Child& child, Result<> (Overseer::*welcome)());
  Result<> welcome_broker();
  Result<> welcome_dataplane();
  Result<> introduce();
  Result<> handle_events();
  Result<> bury(Child& child);
  void look_around();
  Result<> judge_health();
  [[nodiscard]] const Error* trouble() const;

  bool take_report(Child& child);
  void handle(const protocol::Blocked& blocked, const Child& waiter);
  void handle(protocol::Phase phase);
  void note_readiness();
  void keep_way_back();
  void handle_signal();
  void reload();
  void tell_broker(const control::Request::Body& request) const;

  void begin_restart(const SharedFd& requester);
  void meet_newcomer();
  [[nodiscard]] bool is_changing() const;
  void end_trial();
  void begin_ending(Ending ending);
  void reap_previous_dataplane();
  void end_previous_dataplane();

  Parts parts_;
  PreviousDataplane& previous_ = parts_.succession.previous_dataplane;
  const StandIn stand_in_;
  Channel announcements_;
  Child dataplane_;
  Child broker_;
  std::optional<Inquiry> trial_;
  std::optional<Ending> ending_;
  std::string shown_problem_;
  bool has_served_ = false;
  bool has_forwarded_ = false;
  bool is_hopeless_ = false;  // It counts only until we have forwarded.
  Clock::time_point next_look_;
  // By when the step that is under way must be done: the first start, the trial or the ending.
  Clock::time_point deadline_;
  std::optional<Clock::time_point> previous_deadline_;  // Once that dataplane is told to end.
};

}  // namespace xb::supervisor
