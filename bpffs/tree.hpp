#pragma once

#include <sys/stat.h>

#include <array>
#include <map>
#include <set>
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

// An inode and a name as they are stored. Link counts and parents follow from the names.
struct InodeRow {
  static constexpr const char* kName = "inode";
  u64 number = 0;
  Ownership ownership;
  i64 size = 0;
  std::array<timespec, 3> times{};
  ObjectRef object = 0;
  std::string target;
  XB_WIRE_FIELDS(number, ownership, size, times, object, target)
};

struct NameRow {
  static constexpr const char* kName = "name";
  u64 position = 0;
  u64 directory = 0;
  u64 inode = 0;
  std::string name;
  XB_WIRE_FIELDS(position, directory, inode, name)
};

struct TreeRows {
  std::vector<InodeRow> inodes;
  std::vector<NameRow> names;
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

  // What differs from the last call's tree, by number and by position. No row means that it has
  // gone.
  struct Changes {
    std::map<u64, std::optional<InodeRow>> inodes;
    std::map<u64, std::optional<NameRow>> names;
  };
  Changes take_changes();
  // For a change to an inode's attributes.
  void note_change(const Inode& inode) { changed_inodes_.insert(inode.status.st_ino); }
  // No inode number is used twice, since the kernel may still know it.
  [[nodiscard]] u64 last_number() const { return last_number_; }

  [[nodiscard]] TreeRows rows() const;
  // Turns a new tree into the stored one.
  Result<> restore(const TreeRows& rows, u64 last_number);
  // Adds all of another tree as a directory of the root that only root may enter.
  Result<> graft(const TreeRows& rows, const std::string& name);

 private:
  Inode& create(const Ownership& ownership);
  Result<Inode*> directory_with_room_for(u64 directory, const std::string& name);
  Result<Inode*> add(u64 directory, const std::string& name, Ownership ownership);
  Result<> load(const TreeRows& rows, u64 number_offset, u64 position_offset);
  void enter(Inode& directory, const std::string& name, Inode& inode);
  void take_out(Inode& directory, const std::string& name);
  void release_if_nameless(Inode& inode);

  References& references_;
  std::unordered_map<u64, Inode> inodes_;
  u64 last_number_ = 0;
  u64 next_position_ = kFirstPosition;
  u64 bytes_ = 0;
  std::set<u64> changed_inodes_;
  std::map<u64, std::optional<NameRow>> changed_names_;
};

timespec time_now();

}  // namespace xb::bpffs
