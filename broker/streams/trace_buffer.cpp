#include "broker/streams/trace_buffer.hpp"

#include <poll.h>
#include <sys/socket.h>

namespace xb::broker {
namespace {

constexpr size_t kMaxTraceReaders = 64;
// A socket takes so few bytes whole or not at all, so a slow reader never gets half a line.
constexpr size_t kTraceChunkSize = 16 << 10;

// As the kernel's trace_pipe has it, less the columns about a task.
std::string trace_line(ByteView payload) {
  runtime::TraceRecord head{};
  if (payload.size() < sizeof head) return {};
  std::memcpy(&head, payload.data(), sizeof head);
  const std::string text(payload.begin() + sizeof head, payload.end());
  const u64 microseconds = head.time_ns / 1000;
  return fmt::format("[{:03}] {}.{:06}: bpf_trace_printk: {}{}", head.cpu, microseconds / 1'000'000,
                     microseconds % 1'000'000, text, text.ends_with('\n') ? "" : "\n");
}

}  // namespace

Result<> TraceBuffer::restore(Vault& vault) {
  description_.shape = {.type = BPF_MAP_TYPE_RINGBUF, .max_entries = kSize};
  const u64 size = runtime::stream_memory_size(description_.shape);
  description_.memory = TRY(vault.lasting_memory({"trace-buffer", 1}, size));
  memory_ = TRY(Mapping::shared(description_.memory->get(), size));
  return {};
}

Result<Fd> TraceBuffer::add_reader() {
  int ends[2];
  TRY(checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socketpair"));
  Fd ours(ends[0]);
  Fd theirs(ends[1]);
  const int room = 2 * kSize;
  ::setsockopt(ours.get(), SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof room);
  ::shutdown(ours.get(), SHUT_RD);

  const std::lock_guard lock(mutex_);
  drop_closed_readers();
  if (readers_.size() >= kMaxTraceReaders) {
    return fail(EBUSY, "the trace has {} readers already", kMaxTraceReaders);
  }
  readers_.push_back(std::move(ours));
  send_lines();
  return theirs;
}

bool TraceBuffer::pump() {
  const std::lock_guard lock(mutex_);
  const u64 written = ring().producer();
  const bool has_new_lines = std::exchange(seen_up_to_, written) != written;
  if (ring().consumer() == written) return has_new_lines;
  drop_closed_readers();
  if (readers_.empty()) {
    drop_oldest_lines();
  } else {
    send_lines();
  }
  return has_new_lines;
}

void TraceBuffer::drop_closed_readers() {
  std::erase_if(readers_, [](const Fd& reader) {
    pollfd hang_up = {.fd = reader.get()};
    return ::poll(&hang_up, 1, 0) > 0;
  });
}

// Keeps half of the ring free, but makes room in large steps: each takes a walk over all lines.
void TraceBuffer::drop_oldest_lines() const {
  const runtime::Ring lines = ring();
  const u64 written = lines.producer();
  if (written - lines.consumer() <= kSize / 2) return;
  std::optional<u64> first_kept;
  const u64 end = lines.for_each_committed(lines.consumer(), [&](const auto& record) {
    if (!first_kept && written - record.position <= kSize / 4) first_kept = record.position;
  });
  lines.consumer() = first_kept.value_or(end);
}

void TraceBuffer::send_lines() const {
  std::string chunk;
  ring().consumer() = ring().for_each_committed(ring().consumer(), [&](const auto& record) {
    if (!record.discarded) chunk += trace_line(record.payload);
    if (chunk.size() >= kTraceChunkSize) send(std::exchange(chunk, {}));
  });
  if (!chunk.empty()) send(chunk);
}

void TraceBuffer::send(const std::string& lines) const {
  for (const Fd& reader : readers_) {
    ::send(reader.get(), lines.data(), lines.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

}  // namespace xb::broker
