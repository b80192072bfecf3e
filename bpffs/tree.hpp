#pragma once

#include <sys/stat.h>

#include <map>
#include <unordered_map>

#include "bpffs/references.hpp"

namespace xb::bpffs {

struct Inode {
  // Names are listed by position. No position is used twice, so a reader that removes what it has
  // read skips nothing.
  struct Entry {
    std::string name;
    u64 inode;
  };

  struct stat status {};
  u64 lookups = 0;       // The kernel's references.
  ObjectRef object = 0;  // Of a pin.
  std::string target;    // Of a symbolic link.
  // Of a directory.
  u64 parent = 0;
  std::map<u64, Entry> entries;
  std::map<std::string_view, u64> positions;

  [[nodiscard]] bool is_directory() const { return S_ISDIR(status.st_mode); }
};

// The directories, links and pins of one bpffs. The kernel has checked permissions and the rules
// that all file systems share. A pin holds its object while it has a name.
class Tree {
 public:
  static constexpr u64 kRoot = 1;
  static constexpr u64 kFirstPosition = 2;  // After "." and "..".
  // Anyone may create names, and they take the supervisor's memory.
  static constexpr u64 kMaxBytes = 128 << 20;

  Tree(References& references, const Ownership& root);
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;
  ~Tree();

  Result<Inode*> find(u64 number);
  Result<Inode*> find(u64 directory, const std::string& name);

  Result<Inode*> add_directory(u64 directory, const std::string& name, Ownership ownership);
  Result<Inode*> add_symlink(u64 directory, const std::string& name, Ownership ownership,
                             std::string target);
  Result<Inode*> add_pin(u64 directory, const std::string& name, Ownership ownership,
                         ObjectRef object);
  Result<Inode*> link(u64 number, u64 directory, const std::string& name);
  Result<> remove(u64 directory, const std::string& name);
  // Takes RENAME_NOREPLACE and RENAME_EXCHANGE.
  Result<> rename(u64 directory, const std::string& name, u64 new_directory,
                  const std::string& new_name, unsigned flags);

  // The kernel has dropped that many references.
  void forget(u64 number, u64 lookups);

 private:
  Inode& create(const Ownership& ownership);
  Result<Inode*> directory_with_room_for(u64 directory, const std::string& name);
  Result<Inode*> add(u64 directory, const std::string& name, Ownership ownership);
  void enter(Inode& directory, const std::string& name, Inode& inode);
  void take_out(Inode& directory, const std::string& name);
  void release_if_nameless(Inode& inode);

  References& references_;
  std::unordered_map<u64, Inode> inodes_;
  u64 last_number_ = 0;
  u64 next_position_ = kFirstPosition;
  u64 bytes_ = 0;
};

timespec time_now();

}  // namespace xb::bpffs
