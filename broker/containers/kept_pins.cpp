#include "broker/containers/kept_pins.hpp"

#include <sys/mount.h>
#include <sys/stat.h>

namespace xb::broker {
namespace {

constexpr u32 kInert = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;

bool is_removed(const SharedFd& directory) {
  struct stat status {};
  return ::fstat(directory->get(), &status) == 0 && status.st_nlink == 0;
}

}  // namespace

// One whose holders were all lost has its pins in the default bpffs now.
Result<> KeptPins::restore() {
  return vault_.restore<Record>([this](const Record& record) -> Result<> {
    if (!record.context || !record.owner) return fail(ESTALE);
    kept_[record.name] = {record};
    return {};
  });
}

Result<SharedFd> KeptPins::open_context(u64 device) const {
  return bpffs_.call<SharedFd>(bpffs::OpenContext{device});
}

Result<Fd> KeptPins::mount_for(const std::string& tenant, const protocol::Workload& workload) {
  if (!workload.owner) return fail(EINVAL, "the container has no owner");
  // No other directory gets this inode while we hold it open.
  const bpffs::Location owner = TRY(locate(workload.owner->get()));
  Record record{.name = fmt::format("owner/{}/{}", owner.device, owner.inode),
                .owner = workload.owner};
  if (workload.mounts_hosts_bpffs) {
    record.name = "tenant/" + tenant;
    record.tenant = tenant;
  }

  const std::lock_guard lock(mutex_);
  if (const auto known = kept_.find(record.name); known != kept_.end()) {
    record.device = known->second.record.device;
    record.context = known->second.record.context;
  } else {
    const Fd first = TRY(bpffs_.create_mount({}));
    record.device = TRY(locate(first.get())).device;
    record.context = TRY(open_context(record.device));
  }
  TRY(vault_.keep(record));
  kept_[record.name] = {record};
  return owned(::fsmount(TRY(open_context(record.device))->get(), FSMOUNT_CLOEXEC, kInert),
               "mount bpffs");
}

void KeptPins::collect(const std::function<bool(const std::string& tenant)>& is_active,
                       std::chrono::seconds patience) {
  const std::lock_guard lock(mutex_);
  for (auto next = kept_.begin(); next != kept_.end();) {
    auto& [record, last_used] = next->second;
    const bool is_tenants = !record.tenant.empty();
    const bool is_used = !is_removed(record.owner) || (is_tenants && is_active(record.tenant));
    if (is_used) last_used = Clock::now();
    if (is_used || (is_tenants && Clock::now() - last_used < patience)) {
      ++next;
      continue;
    }
    if (is_tenants) log::info("removing the pins of '{}', which has gone", record.tenant);
    vault_.forget(Record::kType, record.name);
    next = kept_.erase(next);
  }
}

}  // namespace xb::broker
