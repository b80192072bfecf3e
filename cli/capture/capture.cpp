#include "protocol/capture.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>

#include "base/files.hpp"
#include "base/shared_memory.hpp"
#include "cli/capture/libpcap/pcap.hpp"
#include "cli/capture/summary.hpp"
#include "cli/commands.hpp"
#include "cli/control_client.hpp"
#include "cli/errors.hpp"
#include "cli/interfaces.hpp"

namespace xb::cli {
namespace {

// Workers never wake us, since that would cost them a system call.
constexpr int kRingCheckMs = 2;

volatile std::sig_atomic_t capture_interrupted = 0;

Passage::Frame frame_of(const protocol::CapturedFrame::Copy& copy) {
  const u32 length = copy.length;
  return {{copy.bytes, std::min(length, protocol::CapturedFrame::kSnapLength)}, length};
}

void print_passage(const Passage& passage) {
  fmt::print("{}.{:06} queue {} {} {} -> {} bytes  {}\n", passage.nanoseconds / 1'000'000'000,
             passage.nanoseconds / 1000 % 1'000'000, passage.queue, verdict_name(passage.verdict),
             passage.before.length, passage.after.length, summarise_frame(passage.before.bytes));
}

// Empties the workers' rings into a file or onto stdout.
class CaptureReader {
 public:
  CaptureReader(std::span<protocol::CaptureRing> rings, PcapFilter filter,
                std::optional<PcapngWriter> file, u64 wanted)
      : rings_(rings), filter_(std::move(filter)), file_(std::move(file)), wanted_(wanted) {}

  [[nodiscard]] bool is_done() const {
    return capture_interrupted != 0 || (wanted_ != 0 && captured_ == wanted_);
  }

  Result<> drain() {
    while (protocol::CaptureRing* ring = is_done() ? nullptr : ring_with_oldest_frame()) {
      if (const protocol::CapturedFrame* frame = ring->front()) {
        TRY(take({frame->nanoseconds, frame->queue, frame->verdict, frame_of(frame->before),
                  frame_of(frame->after)}));
      }
      ring->pop();
    }
    if (file_) return file_->flush();
    TRY(checked(std::fflush(stdout), "stdout"));
    return {};
  }

  [[nodiscard]] std::string summary() const {
    u64 lost = 0;
    for (const protocol::CaptureRing& ring : rings_) lost += ring.lost();
    std::string captured = fmt::format("{} frames captured", captured_);
    if (lost == 0) return captured;
    return fmt::format("{}; {} more, filter or not, came too fast to copy", captured, lost);
  }

 private:
  [[nodiscard]] protocol::CaptureRing* ring_with_oldest_frame() const {
    protocol::CaptureRing* oldest = nullptr;
    u64 oldest_time = 0;
    for (protocol::CaptureRing& ring : rings_) {
      const protocol::CapturedFrame* frame = ring.front();
      if (frame == nullptr || (oldest != nullptr && frame->nanoseconds >= oldest_time)) continue;
      oldest = &ring;
      oldest_time = frame->nanoseconds;
    }
    return oldest;
  }

  Result<> take(const Passage& passage) {
    if (!filter_.matches(passage.before) && !filter_.matches(passage.after)) return {};
    ++captured_;
    if (file_) return file_->write(passage);
    print_passage(passage);
    return {};
  }

  std::span<protocol::CaptureRing> rings_;
  PcapFilter filter_;
  std::optional<PcapngWriter> file_;
  u64 wanted_;
  u64 captured_ = 0;
};

Result<Channel> ask_for_capture(const ControlClient& client, const control::Capture& request) {
  return Channel(TRY(duplicate(TRY(client.ask<SharedFd>(request))->get())));
}

}  // namespace

Result<> capture(const CaptureOptions& options) {
  PcapFilter filter = TRY(PcapFilter::compile(fmt::format("{}", fmt::join(options.filter, " "))));
  TRY(find_interface(options.interface));
  const ControlClient client = TRY(ControlClient::open());
  const u64 size = possible_cpus() * sizeof(protocol::CaptureRing);
  const SharedFd network = share(TRY(open_file("/proc/self/ns/net", O_RDONLY)));
  const SharedFd rings = share(TRY(create_shared_memory("xdp-broker-capture", size)));
  const control::Capture request{
      .interface = options.interface,
      .network = network,
      .memory = rings,
  };
  const Mapping memory = TRY(Mapping::shared(request.memory->get(), size));
  Channel lease = TRY(ask_for_capture(client, request));

  std::optional<PcapngWriter> file;
  if (!options.output.empty()) file = TRY(PcapngWriter::create(options.output, options.interface));
  CaptureReader reader({memory.as<protocol::CaptureRing>(), possible_cpus()}, std::move(filter),
                       std::move(file), options.count);
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { capture_interrupted = 1; });
  tell_user(fmt::format("capturing on {}", options.interface));

  while (!reader.is_done()) {
    const Result<Message> heard = lease.receive_message(kRingCheckMs);
    TRY(reader.drain());
    if (heard || heard.error().code == ETIMEDOUT) continue;
    // The broker or the dataplane has ended: follow its successor, if it has one.
    Result<Channel> renewed = ask_for_capture(client, request);
    if (!renewed) {
      tell_user(fmt::format("the capture has ended: {}", renewed.error().text()));
      break;
    }
    lease = std::move(*renewed);
  }
  tell_user(reader.summary());
  return {};
}

}  // namespace xb::cli
