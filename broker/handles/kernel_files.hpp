#pragma once

#include <map>

#include "broker/objects/object.hpp"

namespace xb::broker {

// The kernel's own fds that clients have for maps of ours.  Handles' lock guards it.
class KernelFiles {
 public:
  struct Record {
    static constexpr RecordType kType{"kernel-files", 1};
    u32 id = 0;
    SharedFd epoll;
    XB_WIRE_FIELDS(id, epoll)
  };

  explicit KernelFiles(Vault& vault) : vault_(vault) {}

  // Returns the ids of the maps that have open files.
  Result<std::vector<u32>> restore();

  // A new file for a map's half, by their ids.
  Result<Fd> open(u32 map, u32 half, Access access);
  // That of all the kernel's files. It never changes after restore().
  [[nodiscard]] dev_t device() const { return anonymous_device_; }
  // The kernel's map or program behind a link in a process's fd directory in procfs.
  static Result<ObjectKey> identify(int directory, const std::string& link);
  [[nodiscard]] u32 map_with_half(u32 half) const {
    return map_ids_.contains(half) ? map_ids_.at(half) : half;
  }
  // The ids of the maps whose last file has gone. Every close() that has returned counts.
  std::vector<u32> take_released();

 private:
  [[nodiscard]] Result<std::map<u32, u32>> list_open() const;

  Vault& vault_;
  SharedFd epoll_;
  dev_t anonymous_device_ = 0;
  std::map<u32, u32> map_ids_;  // By the half's id.
};

// Whether any process but these has a shared, writable mapping of a kernel array that we have
// mapped at `memory`. All such arrays have one inode, so it compares physical pages.
bool is_kernel_array_mapped_writable(ByteView memory, std::span<const pid_t> ignored);

}  // namespace xb::broker
