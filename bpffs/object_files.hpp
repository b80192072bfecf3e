#pragma once

#include <unordered_map>

#include "bpffs/connection.hpp"
#include "bpffs/questions.hpp"
#include "bpffs/references.hpp"

namespace xb::bpffs {

// The file system behind clients' object fds. It stores no names: every number is a file. The
// kernel's RELEASE marks the last close across dup, fork and SCM_RIGHTS.
class ObjectFiles {
 public:
  ObjectFiles(References& references, Questions& questions);
  ~ObjectFiles();

  Connection& connection() { return connection_; }

  // Nobody else may open a file, just as nobody can reopen one of the kernel's object fds.
  void admit(pid_t process) { admitted_ = process; }

  // See BackWithMemory.
  Result<bool> back_with_memory(ObjectRef object, const Fd& memory);
  void drop_memory(ObjectRef object);
  void wake_pollers(ObjectRef object);

 private:
  static constexpr u64 kUncountedHandle = 0;

  struct DestroyPoller {
    void operator()(fuse_pollhandle* poller) const { fuse_pollhandle_destroy(poller); }
  };
  struct Memory {
    u64 size = 0;
    int backing_id = 0;  // With passthrough.
    Fd pages;            // Without: where the page cache's pages go when it evicts them.
    std::unordered_map<u64, std::unique_ptr<fuse_pollhandle, DestroyPoller>> pollers;  // By handle.
  };

  static fuse_lowlevel_ops operations();
  Memory* memory_of(u64 file);
  struct stat attributes(u64 file);
  [[nodiscard]] bool is_admitted(fuse_req_t request) const;

  void lookup(fuse_req_t request, fuse_ino_t directory, const char* name);
  void getattr(fuse_req_t request, fuse_ino_t file, fuse_file_info* info);
  void setattr(fuse_req_t request, fuse_ino_t file, struct stat* values, int fields,
               fuse_file_info* info);
  void unlink(fuse_req_t request, fuse_ino_t directory, const char* name);
  void open(fuse_req_t request, fuse_ino_t file, fuse_file_info* info);
  void release(fuse_req_t request, fuse_ino_t file, fuse_file_info* info);
  void read(fuse_req_t request, fuse_ino_t file, size_t size, off_t offset, fuse_file_info* info);
  void write(fuse_req_t request, fuse_ino_t file, const char* data, size_t size, off_t offset,
             fuse_file_info* info);
  void poll(fuse_req_t request, fuse_ino_t file, fuse_file_info* info, fuse_pollhandle* poller);

  References& references_;
  Questions& questions_;
  Connection connection_;
  pid_t admitted_ = 0;
  u64 last_handle_ = 0;
  std::unordered_map<ObjectRef, Memory> memories_;
};

}  // namespace xb::bpffs
