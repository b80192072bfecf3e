#pragma once

#include <sched.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "compat-tests/support/network.hpp"

namespace compat {

// Keeps numbered frames going to something that sends them back, and checks what returns.
class NumberedStream {
 public:
  struct Totals {
    u64 sent = 0;
    u64 received = 0;
    u64 out_of_order = 0;
  };

  explicit NumberedStream(RawSocket wire) : wire_(std::move(wire)), thread_([this] { run(); }) {}
  ~NumberedStream() { stop(); }

  // Waits for another frame to return.
  [[nodiscard]] bool makes_progress() const {
    const u64 before = received_;
    return wait_until([&] { return received_ != before; });
  }

  // Waits for the frames that are on their way.
  Totals stop() {
    stopping_ = true;
    if (thread_.joinable()) thread_.join();
    return {sent_, received_, out_of_order_};
  }

 private:
  // Few enough that no queue on the way overflows.
  static constexpr u64 kWindow = 64;
  static constexpr size_t kNumberOffset = 16;

  void run() {
    // A sender that changes CPUs can overtake its own frames.
    const OnCpu one_cpu(::sched_getcpu());
    Bytes frame = test_frame();
    while (!stopping_ || received_ < sent_) {
      for (; !stopping_ && sent_ < received_ + kWindow; ++sent_) {
        std::memcpy(&frame[kNumberOffset], &sent_, sizeof(sent_));
        wire_.send(frame);
      }
      const std::optional<Bytes> back = wire_.receive();
      if (!back) return;
      const u64 expected = received_++;
      if (std::memcmp(&back->at(kNumberOffset), &expected, sizeof(expected)) != 0) ++out_of_order_;
    }
  }

  RawSocket wire_;
  u64 sent_ = 0;
  std::atomic<u64> received_ = 0;
  u64 out_of_order_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace compat
