#pragma once

#include <fuse_lowlevel.h>
#include <sys/uio.h>

#include "base/bytes.hpp"
#include "bpffs/protocol.hpp"

namespace xb::bpffs {

// Nothing changes behind the kernel's back unless we say so, so it may cache for ever.
constexpr double kCacheSeconds = 1e9;

// One FUSE file system: a superblock of its own, and the session that serves it.
class Connection {
 public:
  static constexpr u32 kMaxWrite = 128 << 10;
  static constexpr size_t kBufferSize = kMaxWrite + kPageSize;

  struct Options {
    mode_t root_mode = 0;
    u32 attributes = 0;  // MOUNT_ATTR_*
    bool kernel_checks_permissions = false;
    bool passthrough = false;
  };

  // Each of the operations is a handler<> of a member function of `owner`.
  Connection(const fuse_lowlevel_ops& operations, void* owner);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  template <auto kMethod, typename... Args>
  static void handler(fuse_req_t request, Args... args) {
    void* owner = static_cast<Connection*>(fuse_req_userdata(request))->owner_;
    (as_owner(owner, kMethod)->*kMethod)(request, args...);
  }

  // Returns a detached mount. The connection ends when the last mount of it has gone.
  Result<Fd> mount(const Options& options);
  // Goes on serving a predecessor's connection. False if it has ended.
  Result<bool> take_over(const SharedFd& connection, dev_t device, const Options& options);
  // The same, and returns another detached mount. Empty if the connection has ended, or is null.
  Result<Fd> resume(const SharedFd& connection, const Options& options);

  // Whoever holds this keeps the connection open. We serve it through a clone, so that when we die
  // the requests in hand fail, and do not hang for ever.
  [[nodiscard]] const SharedFd& original() const { return original_; }

  // While it is mounted: a file system context, from which fsmount() makes another mount of it.
  [[nodiscard]] Result<Fd> another_context() const;

  [[nodiscard]] int fd() const { return fuse_session_fd(session_); }

  [[nodiscard]] dev_t device() const { return device_; }

  // Handles up to `limit` of the requests that are queued. False once the connection has ended.
  bool serve_queued(ByteSpan buffer, int limit);

  void invalidate_attributes(u64 inode);

  // While a POLL is handled: the kernel's name for the file, or 0 if it wants no wake-up. libfuse's
  // own handle could not be passed to a successor.
  [[nodiscard]] u64 current_poller() const;
  void wake_poller(u64 poller) const;

  // Passthrough (Linux 6.9): an open file that names a backing id maps that file's pages.
  [[nodiscard]] Result<int> add_backing(int file) const;
  void remove_backing(int id) const;

 private:
  template <typename Owner, typename Method>
  static Owner* as_owner(void* owner, Method Owner::* /*method*/) {
    return static_cast<Owner*>(owner);
  }
  static void negotiate(void* self, fuse_conn_info* info);
  static ssize_t write_reply(int fd, iovec* parts, int count, void* self);
  Result<Fd> mount_again();
  Result<> start_session();
  void process(ByteSpan request);
  void note_init_request(ByteView request);

  fuse_lowlevel_ops operations_;
  void* owner_;
  fuse_session* session_ = nullptr;
  dev_t device_ = 0;
  Options options_;
  SharedFd original_;
  ByteView current_request_;
  enum class NextReply { send, amend, drop } next_reply_ = NextReply::send;
};

// No two servers of one connection give out the same.
u64 new_file_handle();

// Answers an OPEN with FOPEN_* flags, and with passthrough if there is a backing id. False if the
// file was not opened after all, so that no RELEASE will follow.
bool reply_open(fuse_req_t request, u64 handle, u32 flags, int backing_id = 0);

// Answers a READ from a file of ours.
void reply_from_file(fuse_req_t request, int file, size_t size, off_t offset);

}  // namespace xb::bpffs
