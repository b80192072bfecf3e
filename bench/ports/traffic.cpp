// Makes the traffic of bench/dataplane. Each command prints one line of numbers.
//
//   flood WIRE SECONDS [FRAMES-A-SECOND]   frames sent, CPU seconds
//   echo WIRE COUNT [PAUSE-SECONDS]        median and 99th percentile of round trips, in ns
//   swap WIRE INTERFACE COUNT              frames sent, received and out of order
#include <bpf/bpf.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "compat-tests/support/bpf.hpp"
#include "compat-tests/traffic/numbered_stream.hpp"

namespace compat {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void flood(const std::string& interface, double seconds, double rate) {
  // Nothing has this type, so the socket receives nothing.
  const RawSocket wire(interface, kTestEtherType + 1);
  const int on = 1;
  must(outcome_of(::setsockopt(wire.fd(), SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on))),
       "bypass the qdisc");
  Bytes frame = test_frame();
  iovec part{frame.data(), frame.size()};
  // A paced flood sends a burst each millisecond, or as often as full bursts need.
  std::vector<mmsghdr> burst(rate == 0 ? 64 : std::clamp(rate / 1000, 1.0, 64.0),
                             {.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}});
  const Clock::time_point start = Clock::now();
  double sent = 0;
  while (Clock::now() - start < Seconds(seconds)) {
    sent += std::max(::sendmmsg(wire.fd(), burst.data(), burst.size(), 0), 0);
    if (rate != 0) std::this_thread::sleep_until(start + Seconds(sent / rate));
  }
  std::printf("%.0f %f\n", sent, static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

// Spins for each answer, so that its own waking is not measured. Pauses for that long between.
void echo(const std::string& interface, size_t count, Seconds pause) {
  const RawSocket wire(interface);
  const Bytes frame = test_frame();
  Bytes answer(frame.size());
  std::vector<double> trips;
  while (trips.size() < count) {
    const Clock::time_point start = Clock::now();
    wire.send(frame);
    while (::recv(wire.fd(), answer.data(), answer.size(), MSG_DONTWAIT) < 0) {
      if (Clock::now() - start > 5s) throw std::runtime_error("a frame did not return");
    }
    const Clock::time_point end = Clock::now();
    trips.push_back(std::chrono::duration<double, std::nano>(end - start).count());
    while (Clock::now() - end < pause) {
    }
  }
  std::sort(trips.begin(), trips.end());
  std::printf("%.0f %.0f\n", trips[count / 2], trips[count * 99 / 100]);
}

// Each program is new, so each is verified, compiled, loaded and freed.
void swap(const std::string& wire, const std::string& interface, i32 count) {
  const auto program = [](i32 number) {
    return load_program({mov(r1, ::getpid()), mov(r2, number), returning(XDP_TX)});
  };
  const Handle link = link_xdp(program(0), ifindex_of(interface));
  must(link, "attach");
  NumberedStream stream{RawSocket(wire)};
  for (i32 number = 1; number <= count; ++number) {
    must(outcome_of(bpf_link_update(link, program(number), nullptr)), "replace");
  }
  const NumberedStream::Totals totals = stream.stop();
  std::printf("%lu %lu %lu\n", totals.sent, totals.received, totals.out_of_order);
}

void run(const std::vector<std::string>& words) {
  const auto number = [&](size_t index) {
    return index < words.size() ? std::stod(words[index]) : 0;
  };
  if (words.at(0) == "flood") return flood(words.at(1), number(2), number(3));
  if (words.at(0) == "echo") return echo(words.at(1), std::stoul(words.at(2)), Seconds(number(3)));
  if (words.at(0) == "swap") return swap(words.at(1), words.at(2), std::stoi(words.at(3)));
  throw std::runtime_error("unknown command " + words[0]);
}

}  // namespace
}  // namespace compat

int main(int argc, char** argv) {
  try {
    compat::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench-traffic: %s\n", error.what());
    return 1;
  }
}
