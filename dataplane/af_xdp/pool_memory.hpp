#pragma once

#include <span>

#include "base/shared_memory.hpp"
#include "dataplane/frames/low_memory.hpp"
#include "protocol/ports.hpp"

namespace xb::dataplane {

// Says which of a pool's chunks the kernel has, since the kernel does not. It lies behind the
// chunks in their file, so that the next dataplane can go on with the same sockets. That may be a
// later build: any change to the layout needs a new version.
struct Ledger {
  static constexpr u32 kVersion = 1;
  static constexpr u32 kMaxChunks = 10'240;
  static constexpr u32 kMaxBorrowers = 8;

  // A socket. The place is free while `ring_size` is 0.
  struct Borrower {
    u64 cookie;  // SO_COOKIE
    u32 ring_size;
    u16 worker;
    u16 workers;  // How many there were when that one was chosen.
  };

  enum class Purpose : u16 { none, receiving, sending };

  // Written before its ring entry is submitted. `position` tells whether that has happened.
  struct Loan {
    u32 position;
    u16 borrower;
    Purpose purpose;
  };

  u32 version;
  u32 chunks_for_rings;  // The others are for frames on their way out.
  std::array<Borrower, kMaxBorrowers> borrowers;
  std::array<Loan, kMaxChunks> loans;
};
static_assert(Ledger::kVersion == 1 && sizeof(Ledger) == 82'056);

// The file that AF_XDP sockets register as their memory, mapped.
class PoolMemory {
 public:
  static Result<std::shared_ptr<PoolMemory>> create(u32 chunks_for_rings, u32 spare, u32 numa_node);
  // That of an earlier dataplane.
  static Result<std::shared_ptr<PoolMemory>> inherit(const SharedFd& file);

  [[nodiscard]] const SharedFd& file() const { return file_; }
  [[nodiscard]] bool is_in(const SharedFd& file) const;
  [[nodiscard]] u32 address() const { return chunks_.address(); }
  [[nodiscard]] u32 size() const { return chunks_.size(); }
  [[nodiscard]] Ledger& ledger() const { return *ledger_.as<Ledger>(); }
  [[nodiscard]] std::span<Ledger::Loan> loans() const {
    return std::span(ledger().loans).first(size() / protocol::kXskChunkSize);
  }

 private:
  static Result<std::shared_ptr<PoolMemory>> map(const SharedFd& file);

  SharedFd file_;
  u64 inode_ = 0;
  LowMemory chunks_;
  Mapping ledger_;
};

}  // namespace xb::dataplane
