#include "dataplane/objects/ring_feed.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>

namespace xb::dataplane {
namespace {

// For records that asked for no wake-up.
constexpr int kIdlePeriodMs = 100;
// Nothing tells when a reader has made room, or a busy record is done.
constexpr int kStuckPeriodMs = 1;

}  // namespace

// The kernel lets only the consumer's page be written.
Result<std::unique_ptr<RingFeed>> RingFeed::start(SharedFd half, const runtime::Ring& ring,
                                                  const runtime::Host& host) {
  Mapping memory =
      TRY(Mapping::shared(half->get(), runtime::ring_mappable_size(ring.size()), PROT_READ));
  if (::mmap(memory.data(), kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, half->get(),
             0) == MAP_FAILED) {
    return fail_errno("map a ring buffer of the kernel's");
  }
  Fd stop = TRY(owned(::eventfd(0, EFD_CLOEXEC), "eventfd"));
  try {
    return std::unique_ptr<RingFeed>(
        new RingFeed(std::move(half), std::move(memory), std::move(stop), ring, host));
  } catch (const std::system_error& error) {
    return fail(EAGAIN, "cannot start a thread: {}", error.what());
  }
}

RingFeed::RingFeed(SharedFd half, Mapping memory, Fd stop, const runtime::Ring& ring,
                   const runtime::Host& host)
    : half_(std::move(half)),
      memory_(std::move(memory)),
      stop_(std::move(stop)),
      from_(memory_.data(), ring.size()),
      to_(ring),
      host_(host),
      thread_([this] { run(); }) {}

RingFeed::~RingFeed() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

void RingFeed::run() const {
  std::array<pollfd, 2> sources = {{{stop_.get(), POLLIN}, {half_->get(), POLLIN}}};
  while (sources[0].revents == 0) {
    const bool is_stuck = !pass_on() && from_.consumer() != from_.producer();
    ::poll(sources.data(), is_stuck ? 1 : 2, is_stuck ? kStuckPeriodMs : kIdlePeriodMs);
  }
}

// What finds no room stays in the half, so that it is the kernel's programs that learn of a loss.
bool RingFeed::pass_on() const {
  const u64 start = from_.consumer();
  bool is_full = false;
  const u64 end = from_.for_each_committed(start, [&](const runtime::Ring::Record& record) {
    if (is_full) return;
    if (!record.discarded) {
      const auto copy = runtime::reserve(to_, record.payload.size());
      is_full = !copy;
      if (is_full) return;
      std::copy(record.payload.begin(), record.payload.end(), copy->payload.begin());
      runtime::commit(to_, *copy, 0, host_.doorbell);
    }
    from_.consumer() = record.end();
  });
  return end != start && !is_full;
}

}  // namespace xb::dataplane
