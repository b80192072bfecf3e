#include "runtime/streams/trace.hpp"

#include <chrono>

#include "runtime/streams/ring.hpp"

namespace xb::runtime {

void write_trace(Execution& execution, std::string_view text) {
  const Map* map = execution.host->trace;
  if (map == nullptr) return;
  const Ring ring(*map);
  const std::optional<Ring::Record> record = reserve(ring, sizeof(TraceRecord) + text.size());
  if (!record) return;
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  const TraceRecord head = {.time_ns = static_cast<u64>(now.count()), .cpu = execution.cpu};
  std::memcpy(record->payload.data(), &head, sizeof head);
  std::copy(text.begin(), text.end(), record->payload.data() + sizeof head);
  commit(ring, *record, 0, execution.host->doorbell);
}

}  // namespace xb::runtime
