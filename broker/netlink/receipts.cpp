#include "broker/netlink/receipts.hpp"

#include <algorithm>
#include <atomic>

namespace xb::broker {
namespace {

constexpr size_t kReceiptSlots = 256;

}  // namespace

// A receipt never overwrites its socket's last, and counts only once its serial is stored.
struct Receipts::Slot {
  std::atomic<u64> serial;  // 0 while the slot is free.
  Receipt receipt;
};

Result<> Receipts::open(Vault& vault, const RecordType& type) {
  constexpr u64 kSize = round_up(kReceiptSlots * sizeof(Slot), kPageSize);
  const SharedFd memory = TRY(vault.lasting_memory(type, kSize));
  memory_ = TRY(Mapping::shared(memory->get(), kSize));
  return {};
}

std::span<Receipts::Slot> Receipts::slots() const { return {memory_.as<Slot>(), kReceiptSlots}; }

std::optional<Receipt> Receipts::of_socket(u64 cookie) const {
  const std::lock_guard lock(mutex_);
  std::optional<Receipt> last;
  u64 last_serial = 0;
  for (const Slot& slot : slots()) {
    if (slot.receipt.socket_cookie != cookie || slot.serial <= last_serial) continue;
    last = slot.receipt;
    last_serial = slot.serial;
  }
  return last;
}

void Receipts::keep(const Receipt& receipt) {
  const std::lock_guard lock(mutex_);
  const auto older = [](const Slot& a, const Slot& b) { return a.serial < b.serial; };
  const auto [oldest, newest] = std::minmax_element(slots().begin(), slots().end(), older);
  const u64 serial = newest->serial + 1;
  oldest->serial = 0;
  oldest->receipt = receipt;
  oldest->serial = serial;
  for (Slot& slot : slots()) {
    if (slot.receipt.socket_cookie == receipt.socket_cookie && slot.serial != serial) {
      slot.serial = 0;
    }
  }
}

}  // namespace xb::broker
