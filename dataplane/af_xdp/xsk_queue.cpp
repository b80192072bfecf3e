#include "dataplane/af_xdp/xsk_queue.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <bit>

namespace xb::dataplane {
namespace {

constexpr u32 kPacketContinues = 1;  // XDP_PKT_CONTD, from Linux 6.6.
constexpr u32 kChunkSize = FramePool::kChunkSize;
// Asking the driver costs a system call, which an idle queue must not take from each burst of a
// busy one. If a worker stays away for long, the NIC's interrupt comes back.
constexpr u32 kMostPollsBetweenCalls = 64;
constexpr auto kReceiving = Ledger::Purpose::receiving;
constexpr auto kSending = Ledger::Purpose::sending;

// libxdp maps rings only of sockets that it creates, which takes privileges that we lack.
template <typename Entry, typename Ring>
Result<Mapping> map_ring(int socket, u64 file_offset, const xdp_ring_offset& layout, u32 size,
                         Ring& ring) {
  Mapping memory = TRY(Mapping::shared(socket, layout.desc + size * sizeof(Entry),
                                       PROT_READ | PROT_WRITE, MAP_POPULATE, file_offset));
  const auto word_at = [&](u64 offset) { return reinterpret_cast<u32*>(memory.data() + offset); };
  constexpr bool kWeProduce = std::is_same_v<Ring, xsk_ring_prod>;
  // Acquire: pairs with the kernel's release of the entries that it has read.
  const u32 consumed = __atomic_load_n(word_at(layout.consumer), __ATOMIC_ACQUIRE);
  ring = {.cached_prod = kWeProduce ? *word_at(layout.producer) : consumed,
          .cached_cons = kWeProduce ? consumed + size : consumed,
          .mask = size - 1,
          .size = size,
          .producer = word_at(layout.producer),
          .consumer = word_at(layout.consumer),
          .ring = memory.data() + layout.desc,
          .flags = word_at(layout.flags)};
  return memory;
}

// The chunks that wait in a ring, which keeps them.
std::vector<u64> chunks_in(xsk_ring_cons& ring, const auto& chunk_at) {
  u32 first = 0;
  std::vector<u64> chunks(xsk_ring_cons__peek(&ring, ring.size, &first));
  for (u32 i = 0; i < chunks.size(); ++i) chunks[i] = chunk_at(first + i);
  xsk_ring_cons__cancel(&ring, chunks.size());
  return chunks;
}

u32 end_of_chunk(u32 address) { return address - address % kChunkSize + kChunkSize; }

}  // namespace

Result<> XskQueue::map(SharedFd socket) {
  const int fd = socket->get();
  xdp_mmap_offsets layout{};
  socklen_t size = sizeof(layout);
  TRY(checked(::getsockopt(fd, SOL_XDP, XDP_MMAP_OFFSETS, &layout, &size), "locate the rings"));
  constexpr u32 kTxSize = protocol::kXskTxRingSize;
  rings_.push_back(TRY(map_ring<xdp_desc>(fd, XDP_PGOFF_RX_RING, layout.rx, rx_ring_size_, rx_)));
  rings_.push_back(
      TRY(map_ring<u64>(fd, XDP_UMEM_PGOFF_FILL_RING, layout.fr, rx_ring_size_, fill_)));
  rings_.push_back(TRY(map_ring<xdp_desc>(fd, XDP_PGOFF_TX_RING, layout.tx, kTxSize, tx_)));
  rings_.push_back(
      TRY(map_ring<u64>(fd, XDP_UMEM_PGOFF_COMPLETION_RING, layout.cr, kTxSize, completion_)));
  socket_ = std::move(socket);
  return {};
}

void XskQueue::resume() {
  posted_ =
      count_loans(kReceiving, fill_,
                  chunks_in(rx_, [&](u32 at) { return xsk_ring_cons__rx_desc(&rx_, at)->addr; }));
  in_flight_ = count_loans(kSending, tx_, chunks_in(completion_, [&](u32 at) {
                             return *xsk_ring_cons__comp_addr(&completion_, at);
                           }));
}

// A loan starts before its chunk is submitted to `out`, and ends before the entry by which it comes
// `back` is released. A dataplane may have been killed between either two steps.
u32 XskQueue::count_loans(Ledger::Purpose purpose, const xsk_ring_prod& out,
                          std::span<const u64> back) {
  const std::span<Ledger::Loan> loans = pool_.memory()->loans();
  for (const u64 chunk : back) {
    if (chunk / kChunkSize < loans.size()) pool_.lend(chunk, loan(purpose, out.cached_prod - 1));
  }
  u32 count = 0;
  for (Ledger::Loan& each : loans) {
    if (each.purpose != purpose || each.borrower != borrower_) continue;
    if (each.position - out.cached_prod < out.size) {
      each = {};
    } else {
      ++count;
    }
  }
  return count;
}

void XskQueue::finish() {
  if (in_flight_ != 0) kick(counters);
  saved_counters_ = counters;
}

bool XskQueue::is_bound() const {
  return is_open() && (::recv(socket_->get(), nullptr, 0, MSG_DONTWAIT) == 0 || errno != ENXIO);
}

QueueCounters XskQueue::missed() const {
  xdp_statistics statistics{};
  socklen_t size = sizeof(statistics);
  if (is_open()) ::getsockopt(socket_->get(), SOL_XDP, XDP_STATISTICS, &statistics, &size);
  QueueCounters total;
  total.miss(DropCause::no_buffer, statistics.rx_dropped);
  total.miss(DropCause::ring_full, statistics.rx_ring_full);
  total.drop(DropCause::refused, statistics.tx_invalid_descs);
  return total;
}

void XskQueue::receive(Burst& burst) {
  if (std::exchange(has_unsaved_counts_, false)) saved_counters_ = counters;
  if (in_flight_ != 0) {
    if (has_unsent()) kick(counters);
    reap_completions();
  }
  if (posted_ < rx_ring_size_) refill();

  // The kernel publishes whole packets, so all that is there ends with one.
  u32 first = 0;
  const u32 available = xsk_ring_cons__peek(&rx_, rx_ring_size_, &first);
  if (available == 0) return drive_reception();
  empty_polls_ = 0;
  burst.home = &pool_;
  has_unsaved_counts_ = true;
  u32 index = first;
  while (index - first < available && burst.count < kBurstSize) read_frame(index, burst);
  const u32 consumed = index - first;
  xsk_ring_cons__cancel(&rx_, available - consumed);
  xsk_ring_cons__release(&rx_, consumed);
  posted_ -= consumed;
  if (has_tag_prefixes_) burst.take_tag_prefixes();
}

void XskQueue::drive_reception() {
  if (!binding_.zero_copy) return;
  ++empty_polls_;
  if (!std::has_single_bit(empty_polls_) && empty_polls_ % kMostPollsBetweenCalls != 0) return;
  if (binding_.busy_poll) ::recv(socket_->get(), nullptr, 0, MSG_DONTWAIT);
  if (xsk_ring_prod__needs_wakeup(&fill_) != 0) wake_driver();
}

// On a socket that polls busily, send() and recv() only poll the NAPI instance that it met first.
// Drivers such as mlx5 make new ones when the link bounces. poll() reaches the driver regardless.
void XskQueue::wake_driver() const {
  pollfd socket{.fd = socket_->get()};
  ::poll(&socket, 1, 0);
}

XB_INLINE void XskQueue::read_frame(u32& index, Burst& burst) {
  const xdp_desc part = *xsk_ring_cons__rx_desc(&rx_, index++);
  pool_.end_loan(part.addr);
  const u32 data = pool_.address_of(part.addr);
  __builtin_prefetch(runtime::frame_pointer(data));
  burst.add(data, part.len, end_of_chunk(data));
  if ((part.options & kPacketContinues) != 0) [[unlikely]] {
    read_fragments(index, burst);
  }
}

void XskQueue::read_fragments(u32& index, Burst& burst) {
  u32 fragments = 0;
  for (bool continues = true; continues;) {
    const xdp_desc part = *xsk_ring_cons__rx_desc(&rx_, index++);
    continues = (part.options & kPacketContinues) != 0;
    pool_.end_loan(part.addr);
    const u32 data = pool_.address_of(part.addr);
    if (++fragments <= runtime::kMaxFragments) {
      burst.append({.data = data, .size = part.len, .capacity = end_of_chunk(data) - data});
    } else {
      pool_.put(part.addr);
    }
  }
  if (fragments <= runtime::kMaxFragments) return;
  counters.miss(DropCause::too_large);
  release(burst, only(burst.count - 1));
  burst.remove_last();
}

void XskQueue::release(Burst& burst, FrameSet spent) {
  for (const u32 index : Each(spent)) pool_.put(pool_.offset_of(burst.received[index].data));
  for (const u32 index : Each(spent & burst.fragmented())) {
    const Packet& packet = burst.unpack(index);
    for (u32 i = 0; i < packet.received_fragments; ++i) {
      // A fragment that has been emptied may start just past its chunk.
      pool_.put(pool_.offset_of(packet.fragments[i].data - 1));
    }
  }
}

void XskQueue::refill() {
  const u32 wanted = std::min(rx_ring_size_ - posted_, pool_.available());
  const u32 count = std::min(wanted, xsk_prod_nb_free(&fill_, wanted));
  u32 index = 0;
  if (xsk_ring_prod__reserve(&fill_, count, &index) == 0) return;
  for (u32 i = 0; i < count; ++i) {
    const u32 chunk = pool_.take();
    pool_.lend(chunk, loan(kReceiving, index + i));
    *xsk_ring_prod__fill_addr(&fill_, index + i) = chunk;
  }
  xsk_ring_prod__submit(&fill_, count);
  posted_ += count;
}

RxQueue::Wakeup XskQueue::prepare_to_sleep() {
  // Nothing wakes us when the device has room again, or when buffers come back.
  return {.fd = socket_->get(), .needs_timer = has_unsent() || posted_ < kBurstSize};
}

void XskQueue::send(std::span<const Parcel> batch, QueueCounters& origin) {
  const u32 before = in_flight_;
  for (const Parcel& parcel : batch) {
    if (const std::optional<DropCause> cause = enqueue(*parcel.packet)) origin.drop(*cause);
  }
  submit(in_flight_ - before, origin);
}

bool XskQueue::take(Burst& burst, FrameSet frames, QueueCounters& origin) {
  const u32 count = size_of(frames);
  u32 slot = 0;
  if (burst.home != &pool_ || in_flight_ + count > protocol::kXskTxRingSize ||
      xsk_ring_prod__reserve(&tx_, count, &slot) == 0) {
    return false;
  }
  for (const u32 index : Each(frames)) {
    const auto [data, data_end] = burst.bounds_of(index);
    const u32 offset = pool_.offset_of(data);
    *xsk_ring_prod__tx_desc(&tx_, slot) = {.addr = offset, .len = data_end - data};
    pool_.lend(offset, loan(kSending, slot++));
  }
  in_flight_ += count;
  submit(count, origin);
  return true;
}

void XskQueue::submit(u32 parts, QueueCounters& origin) {
  xsk_ring_prod__submit(&tx_, parts);
  kick(origin);
  reap_completions();
}

std::optional<DropCause> XskQueue::enqueue(Packet& packet) {
  const bool moves = packet.can_move_to(&pool_);
  const u32 size = packet.size();
  const u32 parts = moves ? 1 + packet.frame.fragment_count : (size + kChunkSize - 1) / kChunkSize;
  if (parts > (binding_.multi_buffer ? 1 + runtime::kMaxFragments : 1)) return DropCause::too_large;
  if (in_flight_ + parts > protocol::kXskTxRingSize || xsk_prod_nb_free(&tx_, parts) < parts) {
    return DropCause::ring_full;
  }
  if (moves) {
    u32 left = parts;
    packet.for_each_part([&](ByteView part) {
      enqueue_part(pool_.offset_of(reinterpret_cast<std::uintptr_t>(part.data())), part.size(),
                   --left == 0);
    });
    packet.taken = true;
    return std::nullopt;
  }
  if (pool_.available() < parts) return DropCause::no_buffer;
  for (u32 copied = 0; copied < size; copied += kChunkSize) {
    const u32 chunk = pool_.take();
    const u32 part_size = std::min(size - copied, kChunkSize);
    packet.copy_out(copied, {runtime::frame_pointer(pool_.address_of(chunk)), part_size});
    enqueue_part(chunk, part_size, copied + part_size == size);
  }
  return std::nullopt;
}

void XskQueue::enqueue_part(u32 offset, u32 size, bool last) {
  u32 index = 0;
  xsk_ring_prod__reserve(&tx_, 1, &index);
  *xsk_ring_prod__tx_desc(&tx_, index) = {
      .addr = offset, .len = size, .options = last ? 0 : kPacketContinues};
  pool_.lend(offset, loan(kSending, index));
  ++in_flight_;
}

bool XskQueue::has_unsent() const {
  // Relaxed: it only decides whether to call the kernel, and guards no data.
  return __atomic_load_n(tx_.consumer, __ATOMIC_RELAXED) != tx_.cached_prod;
}

void XskQueue::kick(QueueCounters& origin) {
  if (binding_.zero_copy) {
    if (binding_.busy_poll) ::send(socket_->get(), nullptr, 0, MSG_DONTWAIT);
    if (has_unsent() && xsk_ring_prod__needs_wakeup(&tx_) != 0) wake_driver();
    return;
  }
  // When it copies, the kernel sends a few frames for each call, and stops at one that is dropped.
  while (has_unsent()) {
    const u32 before = __atomic_load_n(tx_.consumer, __ATOMIC_RELAXED);
    if (::send(socket_->get(), nullptr, 0, MSG_DONTWAIT) < 0 && errno == EBUSY) {
      origin.drop(DropCause::refused);
    } else if (__atomic_load_n(tx_.consumer, __ATOMIC_RELAXED) == before) {
      return;
    }
  }
}

void XskQueue::reap_completions() {
  u32 index = 0;
  const u32 count = xsk_ring_cons__peek(&completion_, protocol::kXskTxRingSize, &index);
  if (count == 0) return;
  for (u32 i = 0; i < count; ++i) {
    const u32 offset = *xsk_ring_cons__comp_addr(&completion_, index + i);
    pool_.end_loan(offset);
    pool_.put(offset);
  }
  xsk_ring_cons__release(&completion_, count);
  in_flight_ -= count;
}

}  // namespace xb::dataplane
