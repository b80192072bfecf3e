#pragma once

#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "base/fd.hpp"
#include "broker/client/credentials.hpp"

namespace xb::broker {

// The thread that waits in a trapped call. Each access checks that it still waits, because its id
// may have been reused. Its memory can stall for as long as it likes: hold no lock across it.
class Client {
 public:
  Client(int listener, u64 notification_id, pid_t thread)
      : listener_(listener), notification_id_(notification_id), thread_(thread) {}

  [[nodiscard]] pid_t thread() const { return thread_; }
  [[nodiscard]] u64 notification_id() const { return notification_id_; }
  [[nodiscard]] bool is_waiting() const;
  // Whether a signal would have interrupted the call in the kernel.
  [[nodiscard]] bool has_pending_signal() const;
  // The CPU that it last ran on.
  [[nodiscard]] u32 cpu() const;

  // These fail with EFAULT.
  Result<> read(u64 address, ByteSpan into) const;
  Result<> write(u64 address, ByteView bytes) const;
  Result<Bytes> read_bytes(u64 address, size_t size) const;
  // Stops at a NUL, or after `max_length` characters.
  Result<std::string> read_string(u64 address, size_t max_length) const;

  template <typename T>
  Result<T> read_value(u64 address) const {
    T value{};
    TRY(read(address, writable_bytes_of(value)));
    return value;
  }

  template <typename T>
  Result<> write_value(u64 address, const T& value) const {
    return write(address, bytes_of(value));
  }

  // Read once for each call.
  Result<const Credentials*> credentials() const;
  // The kernel's ns_capable() for the user namespace that owns `namespace_fd`.
  Result<bool> capable_over(int namespace_fd, int capability) const;

  // "/proc/TID/" + entry.
  [[nodiscard]] std::string proc_path(std::string_view entry) const;
  Result<Fd> open_proc(std::string_view entry, int flags) const;
  // Our own reference to one of its open files; EBADF if there is none.
  Result<Fd> copy_fd(int number) const;
  // Gives it `file` at `number`, or at its lowest free number for -1, and returns the number.
  Result<int> install_fd(int file, int number, bool close_on_exec) const;
  // Ends its call. Fails only if it has gone.
  void respond(i64 value, int error, bool leave_to_kernel) const;

 private:
  int listener_;
  u64 notification_id_;
  pid_t thread_;
  mutable std::optional<Credentials> credentials_;
};

// From a thread's directory in procfs, whose path ends with a slash.
Result<Credentials> read_credentials(const std::string& directory);

}  // namespace xb::broker
