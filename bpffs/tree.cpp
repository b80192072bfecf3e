#include "bpffs/tree.hpp"

#include <climits>
#include <cstdio>

namespace xb::bpffs {
namespace {

// Roughly, with the containers' nodes.
u64 memory_for(const std::string& name) { return 160 + name.size(); }
u64 memory_for(const Inode& inode) { return 32 + sizeof inode + inode.target.size(); }

InodeRow row_of(const Inode& inode) {
  const struct stat& status = inode.status;
  return {status.st_ino,  {status.st_mode, status.st_uid, status.st_gid},
          status.st_size, {status.st_atim, status.st_mtim, status.st_ctim},
          inode.object,   inode.target};
}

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

Tree::Changes Tree::take_changes() {
  Changes changes{.names = std::exchange(changed_names_, {})};
  for (const u64 number : std::exchange(changed_inodes_, {})) {
    std::optional<InodeRow>& row = changes.inodes[number];
    const Inode* inode = find(number).value_or(nullptr);
    if (inode != nullptr && inode->status.st_nlink > 0) row = row_of(*inode);
  }
  return changes;
}

TreeRows Tree::rows() const {
  TreeRows rows;
  for (const auto& [number, inode] : inodes_) {
    if (inode.status.st_nlink > 0) rows.inodes.push_back(row_of(inode));
    for (const auto& [position, entry] : inode.entries)
      rows.names.push_back({position, number, entry.inode, entry.name});
  }
  return rows;
}

Result<> Tree::restore(const TreeRows& rows, u64 last_number) {
  TRY(load(rows, 0, 0));
  last_number_ = std::max(last_number_, last_number);
  take_changes();
  return {};
}

Result<> Tree::graft(const TreeRows& rows, const std::string& name) {
  const u64 offset = last_number_;
  TRY(load(rows, offset, next_position_));
  Inode& top = inodes_.at(offset + kRoot);
  top.status.st_mode = S_IFDIR | S_IRWXU;
  top.status.st_uid = ::geteuid();
  enter(inodes_.at(kRoot), name, top);
  return {};
}

Result<> Tree::load(const TreeRows& rows, u64 number_offset, u64 position_offset) {
  const auto damaged = [] { return fail(EUCLEAN, "the stored pins do not form a tree"); };
  for (const InodeRow& row : rows.inodes) {
    const u64 number = row.number + number_offset;
    Inode& inode = inodes_[number];
    last_number_ = std::max(last_number_, number);
    inode.status.st_ino = number;
    inode.status.st_mode = row.ownership.mode;
    inode.status.st_uid = row.ownership.uid;
    inode.status.st_gid = row.ownership.gid;
    inode.status.st_size = row.size;
    inode.target = row.target;
    inode.object = row.object;
    if (row.object != 0) references_.add(row.object);
    if (number != kRoot) bytes_ += memory_for(inode);
  }
  if (!find(number_offset + kRoot)) return damaged();
  u64 end = next_position_;
  for (const NameRow& row : rows.names) {
    Inode* directory = find(row.directory + number_offset).value_or(nullptr);
    Inode* inode = find(row.inode + number_offset).value_or(nullptr);
    if (directory == nullptr || inode == nullptr) return damaged();
    next_position_ = row.position + position_offset;
    enter(*directory, row.name, *inode);
    end = std::max(end, next_position_);
  }
  next_position_ = end;
  for (const InodeRow& row : rows.inodes) {
    struct stat& status = inodes_.at(row.number + number_offset).status;
    std::tie(status.st_atim, status.st_mtim, status.st_ctim) = std::tuple_cat(row.times);
  }
  return {};
}

Inode& Tree::create(const Ownership& ownership) {
  Inode& inode = inodes_[++last_number_];
  bytes_ += memory_for(inode);
  inode.status.st_ino = last_number_;
  note_change(inode);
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
  changed_names_[position] = {position, directory.status.st_ino, inode.status.st_ino, name};
  note_change(directory);
  note_change(inode);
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
  changed_names_[position].reset();
  note_change(directory);
  note_change(inode);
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
