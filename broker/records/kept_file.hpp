#pragma once

#include "base/durable/fd_holder.hpp"
#include "protocol/state.hpp"

namespace xb::broker {

// How a record on disk names one of its fds.
struct KeptFile {
  enum class Kind : u8 {
    memory,    // A file in state::Paths::memory.
    constant,  // A sealed memfd, as `contents`.
    kernel,    // A pin in state::Paths::kernel.
    network,   // A namespace, which we do not keep alive.
    held,      // By the supervisor, and lost with its last holder.
  };

  Kind kind = Kind::held;
  u64 number = 0;  // Its name. For a namespace, its inode number.
  u64 cookie = 0;  // Tells a namespace from a later one with that inode number.
  Bytes contents;
  XB_WIRE_FIELDS(kind, number, cookie, contents)
};

// Keeps each kind of fd in the way that lasts longest. For one thread at a time.
class KeptFiles {
 public:
  static Result<KeptFiles> open(const state::Paths& paths, FdHolder& holder, HeldFds inherited);

  [[nodiscard]] Result<Fd> create_memory(u64 size) const;
  Result<KeptFile> keep(const SharedFd& fd);
  void drop(const KeptFile& file) const;

  // Gives an fd for each, or null for one that is lost.
  Result<std::vector<SharedFd>> reopen(const std::vector<const KeptFile*>& files);
  // What a killed broker had kept for a record that it never wrote, or had not yet dropped.
  void drop_all_but(const std::vector<const KeptFile*>& files);

 private:
  KeptFiles(state::Paths paths, FdHolder& holder, HeldFds inherited)
      : paths_(std::move(paths)), holder_(holder), inherited_(std::move(inherited)) {}
  [[nodiscard]] std::string name_of(const KeptFile& file) const;
  [[nodiscard]] Result<SharedFd> reopen_one(const KeptFile& file) const;

  state::Paths paths_;
  FdHolder& holder_;
  HeldFds inherited_;
  dev_t memory_device_ = 0;
  dev_t namespace_device_ = 0;
  u64 last_number_ = 0;
};

}  // namespace xb::broker
