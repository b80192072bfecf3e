#pragma once

#include "dataplane/cpu_slots.hpp"
#include "dataplane/frames/scratch.hpp"
#include "dataplane/workers/dispatch.hpp"

namespace xb::runtime {
struct RedirectEntry;
}

namespace xb::dataplane {

class ObjectStore;
class ProgramRun;

// The packet path of one worker: takes a burst from a queue, runs the program on each frame, and
// carries out the verdicts.
class Forwarder {
 public:
  static Result<std::unique_ptr<Forwarder>> create(CpuSlots& slots, const ObjectStore& store,
                                                   u32 cpu);

  [[nodiscard]] const Wiring& wiring() const { return wiring_; }
  void rewire(Wiring wiring);

  // A train of bursts from each queue. Returns whether any had frames.
  bool poll();

 private:
  // A frame on its way through a cpumap.
  struct CpuHop {
    Packet* packet;
    u32 cpu;
    u32 program_id;
  };

  Forwarder(CpuSlots& slots, const ObjectStore& store, u32 cpu, Scratch linearised, Scratch clones);

  bool receive(Burst& burst) const;
  void forward_train();
  void forward();
  void forward_without_program();
  // Returns whether the verdicts are still to be carried out, by send_together.
  bool run_program(runtime::Execution& execution);
  void scout_and_run(const ProgramRun& run);
  void run_one_by_one(const ProgramRun& run);
  void send_one_by_one(runtime::Execution& execution);
  void send_together();
  void send(Outlet& outlet, FrameSet frames, u32 ifindex);
  void carry_out(xdp_action verdict, Packet& packet, const runtime::Redirect& chosen,
                 runtime::Execution& execution);
  void to_stack(Packet& packet);
  void to_wire(Outlet& outlet, Packet& packet, u32 ifindex);

  // These are in redirect.cpp.
  u32 run_entry_program(Packet& packet, u32 program_id, runtime::Execution& execution);
  void redirect(Packet& packet, runtime::Redirect chosen, runtime::Execution& execution);
  // Returns those that leave as XDP_TX does, for the caller to send.
  FrameSet redirect_together(FrameSet frames);
  void broadcast(Packet& packet, const runtime::Map& map, u32 flags, runtime::Execution& execution);
  void to_device(Packet& packet, const runtime::RedirectEntry& device,
                 runtime::Execution& execution);
  void to_socket(Packet& packet, u32 number);
  const Egress* find_egress(protocol::NetworkId network, u32 ifindex);
  void finish_cpu_hops();
  void finish_cpu_hop(const CpuHop& hop);

  void drop(DropCause cause, u64 frames = 1) { inlet_->queue->counters.drop(cause, frames); }

  std::array<Burst, 2> bursts_;
  Burst* burst_ = &bursts_.front();
  Burst* following_ = &bursts_.back();  // From the same queue, or empty.
  u32 longest_train_ = 0;
  bool could_scout_ = false;      // In this train.
  const Inlet* inlet_ = nullptr;  // Of the current burst.
  Dispatch dispatch_;
  Wiring wiring_;
  std::pair<u64, const Egress*> last_egress_{};
  std::vector<CpuHop> cpu_hops_;
  Scratch linearised_;  // For programs that cannot handle fragments.
  Scratch clones_;      // For the entries' programs in a broadcast.
  CpuSlots& slots_;
  const ObjectStore& store_;
  u32 cpu_;
};

}  // namespace xb::dataplane
