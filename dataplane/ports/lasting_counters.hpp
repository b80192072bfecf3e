#pragma once

#include "base/shared_memory.hpp"
#include "protocol/ports.hpp"

namespace xb::dataplane {

// A port's counters, in memory that outlives the dataplane.
class LastingCounters {
 public:
  // A later build may read it, and starts from 0 if the version is not its own.
  struct alignas(protocol::kCounterSpace) Queue {
    static constexpr u64 kVersion = 1;
    u64 version = kVersion;
    protocol::QueueCounters by_worker;
    protocol::QueueCounters by_device;  // What its socket or device said last.
    protocol::QueueCounters by_earlier_devices;
    u64 nic_losses = 0;  // See protocol::NoteNicLosses.

    void note_nic_losses(u64 total, bool is_first);
    // The next socket or device counts from 0.
    void change_device() { by_earlier_devices += std::exchange(by_device, {}); }
    [[nodiscard]] protocol::QueueCounters total() const;
  };
  static_assert(Queue::kVersion == 1 && sizeof(protocol::QueueCounters) == 112);
  static_assert(sizeof(Queue) == protocol::kCounterSpace);

  // Fails unless there is room for that many queues.
  static Result<LastingCounters> map(const SharedFd& file, u32 queues);

  [[nodiscard]] u32 capacity() const {
    return std::max<u64>(memory_.size() / sizeof(Queue), 1) - 1;
  }
  [[nodiscard]] Queue& from_stack() const { return memory_.as<Queue>()[0]; }
  [[nodiscard]] Queue& of(u32 queue) const { return memory_.as<Queue>()[1 + queue]; }
  // For a port that has fewer queues than it had: adds the counts of the others to `sum`.
  void merge_queues_from(u32 first, protocol::QueueCounters& sum) const;

 private:
  Mapping memory_;
};

}  // namespace xb::dataplane
