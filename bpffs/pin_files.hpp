#pragma once

#include "bpffs/connection.hpp"
#include "bpffs/questions.hpp"
#include "bpffs/saved_state.hpp"
#include "bpffs/tree.hpp"

namespace xb::bpffs {

// One bpffs, as clients see it: a Tree behind a FUSE connection of its own.
class PinFiles {
 public:
  struct Row {
    static constexpr const char* kName = "mount";
    u64 id = 0;
    u64 device = 0;
    u64 last_inode = 0;
    u32 attributes = 0;
    u32 root_mode = 0;
  };

  // Its tree is empty, and it has no connection yet.
  PinFiles(SavedState& saved, References& references, Questions& questions, u64 id,
           const CreateMount& request);
  ~PinFiles();

  Result<> restore(const Row& row);
  // Returns a detached mount: of the predecessor's connection if that lives, or else of a new one.
  Result<Fd> mount();
  // For one that only others have mounted: whether the predecessor's connection lives.
  Result<bool> take_over(const SharedFd& connection);
  [[nodiscard]] std::string connection_name() const { return fmt::format("fuse-{}", row_.id); }
  // Takes over the pins of a bpffs whose mounts have died, in a new directory. Returns its name.
  Result<std::string> adopt_pins_of(PinFiles& other);
  // Removes its rows, and lets go of its connection.
  void erase();

  Connection& connection() { return connection_; }

  Result<> pin(const Pin& request);
  Result<ObjectRef> pinned_object(u64 inode);

 private:
  static constexpr size_t kMaxOpenPins = 256;  // Each takes one of the supervisor's fds.

  static fuse_lowlevel_ops operations();
  [[nodiscard]] Connection::Options options() const;
  [[nodiscard]] std::string key_of(u64 number) const {
    return fmt::format("{}/{}", row_.id, number);
  }
  void write_changes(const Tree::Changes& changes);
  Result<> commit();
  template <typename T>
  Result<T> committed(Result<T> outcome) {
    if (outcome) TRY(commit());
    return outcome;
  }
  void with_text(fuse_req_t request, fuse_ino_t inode, std::function<void(const SharedFd&)> use);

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

  SavedState& saved_;
  Questions& questions_;
  Row row_;
  Tree tree_;
  Connection connection_;

  std::unordered_map<u64, SharedFd> texts_;  // Of open pins.
};

}  // namespace xb::bpffs
