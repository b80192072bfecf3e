#pragma once

#include <unordered_map>

#include "bpffs/connection.hpp"
#include "bpffs/questions.hpp"
#include "bpffs/references.hpp"
#include "bpffs/saved_state.hpp"
#include "bpffs/stranded_files.hpp"

namespace xb::bpffs {

// The file system behind clients' object fds. It stores no names: every number is a file. The
// kernel's RELEASE marks the last close across dup, fork and SCM_RIGHTS.
class ObjectFiles {
 public:
  ObjectFiles(SavedState& saved, References& references, Questions& questions);
  ~ObjectFiles();

  // Takes over the predecessor's open files, and returns a detached mount.
  Result<Fd> start(bool passthrough);
  Connection& connection() { return connection_; }

  // While there are any, call the second about once a second.
  [[nodiscard]] bool has_stranded_files() const { return !stranded_.empty(); }
  void release_closed_stranded_files();

  // Nobody else may open a file, just as nobody can reopen one of the kernel's object fds.
  void admit(pid_t process) { admitted_ = process; }

  // See BackWithMemory.
  Result<bool> back_with_memory(ObjectRef object, const Fd& memory);
  void drop_memory(ObjectRef object);
  void wake_pollers(ObjectRef object);

 private:
  static constexpr u64 kUncountedHandle = 0;

  struct OpenRow {
    static constexpr const char* kName = "open";
    u64 handle = 0;
    u64 device = 0;
    ObjectRef object = 0;
    u64 poller = 0;
  };
  struct MemoryRow {
    static constexpr const char* kName = "memory";
    ObjectRef object = 0;
    u64 size = 0;
    i64 backing_id = 0;  // With passthrough.
  };
  struct Memory : MemoryRow {
    SharedFd pages;  // Without passthrough: where the page cache's pages go when it evicts them.
    std::unordered_map<u64, u64> pollers;  // By handle.
  };

  static fuse_lowlevel_ops operations();
  Result<> restore_memories(bool connection_lives);
  Result<> restore_open_files(bool connection_lives);
  void close(u64 handle);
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

  SavedState& saved_;
  References& references_;
  Questions& questions_;
  Connection connection_;
  pid_t admitted_ = 0;
  std::unordered_map<u64, OpenRow> open_;  // By handle.
  StrandedFiles stranded_;
  std::vector<u64> stranded_handles_;
  std::unordered_map<ObjectRef, Memory> memories_;
};

}  // namespace xb::bpffs
