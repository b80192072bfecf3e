#include "broker/ports/lifeline.hpp"

#include <linux/if_xdp.h>

#include "base/log.hpp"

namespace xb::broker {
namespace {

using namespace std::chrono_literals;

constexpr auto kNever = 0ns;
constexpr auto kAtOnce = 1ns;
// Bounds the time for which ports stay shut if every process is killed during a restart.
constexpr auto kHandoverPatience = 30s;
constexpr u32 kOnlyKey = 0;

Result<SharedFd> create_single_entry_map(bpf_map_type type, const char* name, u32 value_size) {
  return share(TRY(owned(bpf_map_create(type, name, sizeof(kOnlyKey), value_size, 1, nullptr),
                         "create a map for our steering program")));
}

Result<> write_to(const SharedFd& map, const auto& value) {
  TRY(checked(bpf_map_update_elem(map->get(), &kOnlyKey, &value, BPF_ANY), "set up fail-open"));
  return {};
}

}  // namespace

Result<> Lifeline::restore() {
  TRY(around_.vault.restore<Record>([&](Record record) -> Result<> {
    if (!record.socket_map || !record.open_from) return fail(ESTALE);
    record_ = std::move(record);
    return {};
  }));
  return exists() && !around_.settings.fail_open ? open_from(kNever) : Result<>();
}

Result<> Lifeline::create_maps() {
  const auto open_from =
      TRY(create_single_entry_map(BPF_MAP_TYPE_ARRAY, "xb_open_from", sizeof(u64)));
  const Record record{
      .socket_map = TRY(create_single_entry_map(BPF_MAP_TYPE_XSKMAP, "xb_lifeline", sizeof(u32))),
      .open_from = open_from};
  TRY(around_.vault.keep(record));
  record_ = record;
  return {};
}

Result<assembly::Code> Lifeline::when_failing_open(const assembly::Code& pass) {
  using namespace assembly;
  if (!exists()) TRY(create_maps());
  constexpr i16 kKey = -static_cast<i16>(sizeof(kOnlyKey));
  const Code if_due = sequence({call(BPF_FUNC_ktime_get_ns), unless(r0, BPF_JLT, r7, pass)});
  const Code if_dead =
      sequence({store(BPF_W, r10, kKey, r2), copy(r2, r10), add(r2, kKey),
                set_map(r1, record_.socket_map->get()), call(BPF_FUNC_map_lookup_elem), set(r2, 0),
                unless(r0, BPF_JNE, r2, if_due)});
  return sequence({set_map_value(r7, record_.open_from->get()), load(BPF_DW, r7, r7, 0), set(r2, 0),
                   unless(r7, BPF_JEQ, r2, if_dead)});
}

Result<> Lifeline::tie() {
  if (!exists() || !around_.settings.fail_open || is_held_) return {};
  Fd socket = TRY(owned(::socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0), "create an AF_XDP socket"));
  // The map takes no socket without one.
  TRY(set_option(socket.get(), SOL_XDP, XDP_RX_RING, 1, "create a ring"));
  const auto held = TRY(around_.dataplane.call<protocol::HoldLifeline>(
      protocol::HoldLifeline{share(std::move(socket))}));
  TRY(write_to(record_.socket_map, held.socket->get()));
  TRY(open_from(kAtOnce));
  is_held_ = true;
  return {};
}

void Lifeline::expect_handover() {
  if (!exists() || !around_.settings.fail_open) return;
  is_held_ = true;
  const Result<> delayed =
      open_from(std::chrono::steady_clock::now().time_since_epoch() + kHandoverPatience);
  if (!delayed) log::error("frames may pass during the restart: {}", delayed.error().text());
}

Result<> Lifeline::open_from(std::chrono::nanoseconds time) const {
  return write_to(record_.open_from, u64(time.count()));
}

void Lifeline::forget() {
  if (exists()) around_.vault.forget(Record::kType, record_.id);
  record_ = {};
  is_held_ = false;
}

}  // namespace xb::broker
