#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <unordered_map>

#include "bpffs/protocol.hpp"

namespace xb::broker {

// The fds of mmapable arrays. Each is the map's memfd opened anew, so that mmap() needs no FUSE,
// and holds a shared flock(). The lock lasts until the last fd and mapping of that open file have
// gone; inotify says when to look. Handles' lock guards it.
class MemoryFiles {
 public:
  Result<> start();

  // Readable when take_released() may have something.
  [[nodiscard]] int events() const { return inotify_.get(); }
  // How soon take_released() must be called again even so, in milliseconds, or -1.
  [[nodiscard]] int patience_ms() const;

  Result<Fd> open(bpffs::ObjectRef object, const SharedFd& memory, int flags);
  // Follows the files that an earlier broker opened. False if none is left.
  Result<bool> inherit(bpffs::ObjectRef object, const SharedFd& memory);

  // 0 if that is not the memory of a map with open files.
  [[nodiscard]] bpffs::ObjectRef find(const bpffs::Location& file) const;

  // The objects whose last file has gone. Every close() that has returned is among them.
  std::vector<bpffs::ObjectRef> take_released();

 private:
  using Clock = std::chrono::steady_clock;
  using FileKey = std::pair<dev_t, u64>;
  struct Watched {
    bpffs::ObjectRef object;
    SharedFd memory;
    FileKey key;
  };
  // A close after which the lock was still held: by another file, or by that one for a moment more.
  struct Doubt {
    int watch;
    Clock::time_point since;
  };

  Result<int> watch(bpffs::ObjectRef object, const SharedFd& memory);
  // Returns the object if it stopped watching, else 0.
  bpffs::ObjectRef unwatch_if_unused(int watch);
  void read_events();

  Fd inotify_;

  std::unordered_map<int, Watched> watched_;
  std::map<FileKey, int> watches_;
  std::deque<Doubt> doubts_;  // Oldest first.
};

// Whether any process but these has a shared, writable mapping of the file. It reads every
// process's list of mappings, since a fork copies a mapping without a word to us.
bool is_mapped_writable(const bpffs::Location& file, std::span<const pid_t> ignored);

}  // namespace xb::broker
