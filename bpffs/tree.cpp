#include "bpffs/tree.hpp"

#include <climits>
#include <cstdio>

namespace xb::bpffs {
namespace {

// Roughly, with the containers' nodes.
u64 memory_for(const std::string& name) { return 160 + name.size(); }
u64 memory_for(const Inode& inode) { return 32 + sizeof inode + inode.target.size(); }

}  // namespace

timespec time_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now;
}

Tree::Tree(References& references, const Ownership& root) : references_(references) {
  Inode& inode = create({S_IFDIR | root.mode, root.uid, root.gid});
  inode.status.st_nlink = 2;
  inode.parent = kRoot;
}

Tree::~Tree() {
  for (const auto& [number, inode] : inodes_) {
    if (inode.object != 0) references_.remove(inode.object);
  }
}

Result<Inode*> Tree::find(u64 number) {
  const auto found = inodes_.find(number);
  if (found == inodes_.end()) return fail(ENOENT);
  return &found->second;
}

Result<Inode*> Tree::find(u64 directory, const std::string& name) {
  const Inode* parent = TRY(find(directory));
  // Linux keeps names with a dot for itself.
  if (name.find('.') != std::string::npos) return fail(EPERM);
  if (name.size() > NAME_MAX) return fail(ENAMETOOLONG);
  const auto position = parent->positions.find(name);
  if (position == parent->positions.end()) return fail(ENOENT);
  return find(parent->entries.at(position->second).inode);
}

Result<Inode*> Tree::add_directory(u64 directory, const std::string& name, Ownership ownership) {
  ownership.mode |= S_IFDIR | (TRY(find(directory))->status.st_mode & S_ISGID);
  return add(directory, name, ownership);
}

Result<Inode*> Tree::add_symlink(u64 directory, const std::string& name, Ownership ownership,
                                 std::string target) {
  ownership.mode = S_IFLNK | ACCESSPERMS;
  Inode* inode = TRY(add(directory, name, ownership));
  bytes_ += target.size();
  inode->target = std::move(target);
  return inode;
}

Result<Inode*> Tree::add_pin(u64 directory, const std::string& name, Ownership ownership,
                             ObjectRef object) {
  ownership.mode |= S_IFREG;
  Inode* inode = TRY(add(directory, name, ownership));
  inode->object = object;
  references_.add(object);
  return inode;
}

Result<Inode*> Tree::link(u64 number, u64 directory, const std::string& name) {
  Inode* inode = TRY(find(number));
  if (inode->status.st_nlink == 0) return fail(ENOENT);
  enter(*TRY(directory_with_room_for(directory, name)), name, *inode);
  return inode;
}

Result<> Tree::remove(u64 directory, const std::string& name) {
  Inode* inode = TRY(find(directory, name));
  if (!inode->entries.empty()) return fail(ENOTEMPTY);
  take_out(inodes_.at(directory), name);
  release_if_nameless(*inode);
  return {};
}

Result<> Tree::rename(u64 directory, const std::string& name, u64 new_directory,
                      const std::string& new_name, unsigned flags) {
  if ((flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE)) != 0) return fail(EINVAL);
  const bool exchange = (flags & RENAME_EXCHANGE) != 0;
  Inode* moved = TRY(find(directory, name));
  Inode* from = TRY(find(directory));
  Inode* to = TRY(find(new_directory));
  const Result<Inode*> target = find(new_directory, new_name);
  if (!target && (exchange || target.error().code != ENOENT)) return fail(target.error());
  // The kernel's own check can miss a pin, which is created without it.
  if (target && (flags & RENAME_NOREPLACE) != 0) return fail(EEXIST);
  if (target && *target == moved) return {};
  if (target && !exchange) TRY(remove(new_directory, new_name));

  take_out(*from, name);
  if (exchange) {
    take_out(*to, new_name);
    enter(*from, name, **target);
  }
  enter(*to, new_name, *moved);
  return {};
}

void Tree::forget(u64 number, u64 lookups) {
  const Result<Inode*> inode = find(number);
  if (!inode) return;
  (*inode)->lookups -= std::min(lookups, (*inode)->lookups);
  release_if_nameless(**inode);
}

Inode& Tree::create(const Ownership& ownership) {
  Inode& inode = inodes_[++last_number_];
  bytes_ += memory_for(inode);
  inode.status.st_ino = last_number_;
  inode.status.st_mode = ownership.mode;
  inode.status.st_uid = ownership.uid;
  inode.status.st_gid = ownership.gid;
  inode.status.st_atim = inode.status.st_mtim = inode.status.st_ctim = time_now();
  return inode;
}

Result<Inode*> Tree::directory_with_room_for(u64 directory, const std::string& name) {
  const Result<Inode*> existing = find(directory, name);
  if (existing) return fail(EEXIST);
  if (existing.error().code != ENOENT) return fail(existing.error());
  Inode* parent = TRY(find(directory));
  if (!parent->is_directory()) return fail(ENOTDIR);
  if (parent->status.st_nlink == 0) return fail(ENOENT);
  if (bytes_ >= kMaxBytes) return fail(ENOSPC, "a bpffs's names may take {} MiB", kMaxBytes >> 20);
  return parent;
}

Result<Inode*> Tree::add(u64 directory, const std::string& name, Ownership ownership) {
  Inode* parent = TRY(directory_with_room_for(directory, name));
  if ((parent->status.st_mode & S_ISGID) != 0) ownership.gid = parent->status.st_gid;
  Inode& inode = create(ownership);
  enter(*parent, name, inode);
  return &inode;
}

// A directory's own "." and its ".." count as links too.
void Tree::enter(Inode& directory, const std::string& name, Inode& inode) {
  const u64 position = next_position_++;
  const Inode::Entry& entry = directory.entries[position] = {name, inode.status.st_ino};
  directory.positions.emplace(entry.name, position);
  bytes_ += memory_for(name);
  ++inode.status.st_nlink;
  if (inode.is_directory()) {
    inode.parent = directory.status.st_ino;
    ++inode.status.st_nlink;
    ++directory.status.st_nlink;
  }
  directory.status.st_mtim = directory.status.st_ctim = inode.status.st_ctim = time_now();
}

void Tree::take_out(Inode& directory, const std::string& name) {
  const u64 position = directory.positions.extract(name).mapped();
  Inode& inode = inodes_.at(directory.entries.extract(position).mapped().inode);
  bytes_ -= memory_for(name);
  --inode.status.st_nlink;
  if (inode.is_directory()) {
    --inode.status.st_nlink;
    --directory.status.st_nlink;
  }
  directory.status.st_mtim = directory.status.st_ctim = inode.status.st_ctim = time_now();
}

void Tree::release_if_nameless(Inode& inode) {
  if (inode.status.st_nlink > 0) return;
  if (inode.object != 0) references_.remove(std::exchange(inode.object, 0));
  if (inode.lookups > 0) return;
  bytes_ -= memory_for(inode);
  inodes_.erase(u64{inode.status.st_ino});
}

}  // namespace xb::bpffs
