#include "broker/handles/memory_files.hpp"

#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "base/procfs.hpp"
#include "broker/peers/bpffs_link.hpp"

namespace xb::broker {
namespace {

// The kernel sends the event just before it drops the lock. A closing thread that is preempted
// between the two gets this long.
constexpr std::chrono::seconds kLongestClose{1};
constexpr int kRecheckMs = 100;
// Only the newest doubts are looked into at every call, so that its cost does not grow with the
// number of maps. The others wait until their time is up.
constexpr size_t kUrgentDoubts = 16;

bool has_open_files(const Fd& memory) {
  const bool locked = ::flock(memory.get(), LOCK_EX | LOCK_NB) == 0;
  ::flock(memory.get(), LOCK_UN);
  return !locked;
}

// A line of /proc/PID/maps reads "START-END rw-s OFFSET MAJOR:MINOR INODE PATH".
bool lists_writable_mapping(std::string_view mappings, const bpffs::Location& file) {
  const std::string name =
      fmt::format(" {:02x}:{:02x} {} ", major(file.device), minor(file.device), file.inode);
  for (size_t at = mappings.find(name); at != std::string::npos; at = mappings.find(name, at + 1)) {
    const std::string_view line = mappings.substr(mappings.rfind('\n', at) + 1);
    const std::string_view permissions = line.substr(line.find(' ') + 1, 4);
    if (permissions.find('w') != std::string::npos && permissions.ends_with('s')) return true;
  }
  return false;
}

}  // namespace

Result<> MemoryFiles::start() {
  inotify_ = TRY(owned(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK), "inotify_init"));
  return {};
}

int MemoryFiles::patience_ms() const { return doubts_.empty() ? -1 : kRecheckMs; }

Result<Fd> MemoryFiles::open(bpffs::ObjectRef object, const SharedFd& memory, int flags) {
  Fd file = TRY(open_file(path_of_fd(memory->get()), flags | O_APPEND));
  // From here read() and write() give EINVAL, as in the kernel. pwrite() appends, and harms
  // nothing.
  TRY(checked(::lseek(file.get(), std::numeric_limits<off_t>::max(), SEEK_SET), "seek"));
  TRY(checked(::flock(file.get(), LOCK_SH | LOCK_NB), "lock a map's memory"));
  TRY(watch(object, memory));
  return file;
}

Result<bool> MemoryFiles::inherit(bpffs::ObjectRef object, const SharedFd& memory) {
  const int added = TRY(watch(object, memory));
  doubts_.push_back({added, Clock::now()});
  return unwatch_if_unused(added) == 0;
}

bpffs::ObjectRef MemoryFiles::find(const bpffs::Location& file) const {
  const auto found = watches_.find({file.device, file.inode});
  return found == watches_.end() ? 0 : watched_.at(found->second).object;
}

std::vector<bpffs::ObjectRef> MemoryFiles::take_released() {
  if (watched_.empty()) doubts_.clear();
  const auto first_urgent =
      static_cast<long>(doubts_.size() - std::min(doubts_.size(), kUrgentDoubts));
  read_events();
  const Clock::time_point certain = Clock::now() - kLongestClose;
  std::vector<bpffs::ObjectRef> released;
  const auto is_resolved = [&](const Doubt& doubt) {
    if (const bpffs::ObjectRef object = unwatch_if_unused(doubt.watch)) released.push_back(object);
    return doubt.since < certain || !watched_.contains(doubt.watch);
  };
  doubts_.erase(std::remove_if(doubts_.begin() + first_urgent, doubts_.end(), is_resolved),
                doubts_.end());
  while (!doubts_.empty() && is_resolved(doubts_.front())) doubts_.pop_front();
  return released;
}

Result<int> MemoryFiles::watch(bpffs::ObjectRef object, const SharedFd& memory) {
  const bpffs::Location file = TRY(locate(memory->get()));
  const FileKey key = {file.device, file.inode};
  if (const auto known = watches_.find(key); known != watches_.end()) return known->second;

  // Or anyone could reopen a read-only fd for writing.
  TRY(checked(::fchmod(memory->get(), 0600), "protect a map's memory"));
  const std::string path = path_of_fd(memory->get());
  const int added = TRY(checked(::inotify_add_watch(inotify_.get(), path.c_str(), IN_CLOSE),
                                "watch a map's memory (see fs.inotify.max_user_watches)"));
  watched_.emplace(added, Watched{object, memory, key});
  watches_.emplace(key, added);
  return added;
}

bpffs::ObjectRef MemoryFiles::unwatch_if_unused(int watch) {
  const auto found = watched_.find(watch);
  if (found == watched_.end() || has_open_files(*found->second.memory)) return 0;
  const bpffs::ObjectRef object = found->second.object;
  ::inotify_rm_watch(inotify_.get(), watch);
  watches_.erase(found->second.key);
  watched_.erase(found);
  return object;
}

void MemoryFiles::read_events() {
  // Events of a watched file carry no name.
  constexpr size_t kEventSize = sizeof(inotify_event);
  std::array<u8, 256 * kEventSize> buffer{};
  const Clock::time_point now = Clock::now();
  for (ssize_t size = 0; (size = ::read(inotify_.get(), buffer.data(), buffer.size())) > 0;) {
    for (size_t offset = 0; offset < static_cast<size_t>(size); offset += kEventSize) {
      inotify_event event{};
      std::memcpy(&event, &buffer[offset], kEventSize);
      if ((event.mask & IN_Q_OVERFLOW) != 0) {
        for (const auto& [watch, watched] : watched_) doubts_.push_back({watch, now});
      } else if ((event.mask & IN_CLOSE) != 0) {
        doubts_.push_back({event.wd, now});
      }
    }
  }
}

bool is_mapped_writable(const bpffs::Location& file, std::span<const pid_t> ignored) {
  const Result<std::vector<pid_t>> processes = numbered_entries("/proc");
  if (!processes) return true;
  for (const pid_t process : *processes) {
    if (std::find(ignored.begin(), ignored.end(), process) != ignored.end()) continue;
    const Result<std::string> mappings = read_file(fmt::format("/proc/{}/maps", process));
    if (mappings && lists_writable_mapping(*mappings, file)) return true;
  }
  return false;
}

}  // namespace xb::broker
