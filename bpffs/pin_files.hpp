#pragma once

#include "bpffs/connection.hpp"
#include "bpffs/questions.hpp"
#include "bpffs/tree.hpp"

namespace xb::bpffs {

// One bpffs, as clients see it: a Tree behind a FUSE connection of its own.
class PinFiles {
 public:
  PinFiles(References& references, Questions& questions, const Ownership& root);
  ~PinFiles();

  Connection& connection() { return connection_; }

  Result<> pin(const Pin& request);
  Result<ObjectRef> pinned_object(u64 inode);

 private:
  static constexpr size_t kMaxOpenPins = 256;  // Each takes one of the supervisor's fds.

  static fuse_lowlevel_ops operations();

  void lookup(fuse_req_t request, fuse_ino_t directory, const char* name);
  void forget(fuse_req_t request, fuse_ino_t inode, u64 lookups);
  void getattr(fuse_req_t request, fuse_ino_t inode, fuse_file_info* info);
  void setattr(fuse_req_t request, fuse_ino_t inode, struct stat* values, int fields,
               fuse_file_info* info);
  void readlink(fuse_req_t request, fuse_ino_t inode);
  void mknod(fuse_req_t request, fuse_ino_t directory, const char* name, mode_t mode, dev_t device);
  void mkdir(fuse_req_t request, fuse_ino_t directory, const char* name, mode_t mode);
  void remove(fuse_req_t request, fuse_ino_t directory, const char* name);
  void symlink(fuse_req_t request, const char* target, fuse_ino_t directory, const char* name);
  void rename(fuse_req_t request, fuse_ino_t directory, const char* name, fuse_ino_t new_directory,
              const char* new_name, unsigned flags);
  void link(fuse_req_t request, fuse_ino_t inode, fuse_ino_t directory, const char* name);
  void open(fuse_req_t request, fuse_ino_t inode, fuse_file_info* info);
  void read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, fuse_file_info* info);
  void write(fuse_req_t request, fuse_ino_t inode, const char* data, size_t size, off_t offset,
             fuse_file_info* info);
  void readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
               fuse_file_info* info);
  void release(fuse_req_t request, fuse_ino_t inode, fuse_file_info* info);

  Questions& questions_;
  Tree tree_;
  Connection connection_;
  u64 last_handle_ = 0;
  std::unordered_map<u64, SharedFd> texts_;  // Of open pins.
};

}  // namespace xb::bpffs
