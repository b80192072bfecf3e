#include "broker/client/client.hpp"

#include <linux/nsfs.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/files.hpp"
#include "broker/common/locks.hpp"

namespace xb::broker {
namespace {

constexpr ino_t kInitialUserNamespace = 0xEFFFFFFD;  // The kernel's PROC_USER_INIT_INO.
constexpr int kPidfdThread = O_EXCL;                 // PIDFD_THREAD, from Linux 6.9.

// The numbers on one line of /proc/PID/status, padded with zeros to `at_least`.
std::vector<u64> status_numbers(std::string_view status, std::string_view field, int base,
                                size_t at_least = 1) {
  std::vector<u64> numbers;
  const std::string label = fmt::format("\n{}:", field);
  if (const size_t start = status.find(label); start != std::string_view::npos) {
    std::string_view line = status.substr(start + label.size());
    line = line.substr(0, line.find('\n'));
    for (const char* next = line.begin(); next < line.end(); ++next) {
      u64 number = 0;
      const auto parsed = std::from_chars(next, line.end(), number, base);
      if (parsed.ec != std::errc()) continue;
      numbers.push_back(number);
      next = parsed.ptr - 1;
    }
  }
  numbers.resize(std::max(numbers.size(), at_least));
  return numbers;
}

Result<ino_t> inode_of(const std::string& path) {
  struct stat status {};
  TRY(checked(::stat(path.c_str(), &status), path.c_str()));
  return status.st_ino;
}

// One call moves at most 2 GiB, and stops short at a bad page.
template <typename Transfer>
Result<> transfer_all(Transfer transfer, pid_t thread, u64 address, ByteView local_bytes) {
  require_no_lock();
  for (size_t done = 0; done < local_bytes.size();) {
    const iovec local{const_cast<u8*>(local_bytes.data()) + done, local_bytes.size() - done};
    const iovec remote{reinterpret_cast<void*>(address + done), local.iov_len};
    const ssize_t count = transfer(thread, &local, 1, &remote, 1, 0);
    if (count <= 0) return fail(EFAULT);
    done += count;
  }
  return {};
}

}  // namespace

bool Client::is_waiting() const {
  u64 id = notification_id_;
  return TEMP_FAILURE_RETRY(::ioctl(listener_, SECCOMP_IOCTL_NOTIF_ID_VALID, &id)) == 0;
}

bool Client::has_pending_signal() const {
  const auto status = read_file(proc_path("status"));
  if (!status) return false;
  const auto mask = [&](const char* field) { return status_numbers(*status, field, 16)[0]; };
  // The kernel gives a process's signal to the main thread if that can take it. Another thread
  // would show the client a restart code that no signal delivery turns into EINTR.
  const bool is_main = status_numbers(*status, "Tgid", 10)[0] == static_cast<u64>(thread_);
  return ((mask("SigPnd") | (is_main ? mask("ShdPnd") : 0)) & ~mask("SigBlk")) != 0;
}

u32 Client::cpu() const {
  // A thread that may run on several CPUs cannot tell on which of them its call ran.
  const int own = std::max(::sched_getcpu(), 0);
  std::vector<cpu_set_t> allowed(round_up(possible_cpus(), CPU_SETSIZE) / CPU_SETSIZE);
  const size_t size = contents_of(allowed).size();
  if (::sched_getaffinity(thread_, size, allowed.data()) != 0) return own;
  for (u32 step = 0; step < possible_cpus(); ++step) {
    const u32 cpu = (own + step) % possible_cpus();
    if (CPU_ISSET_S(cpu, size, allowed.data())) return cpu;
  }
  return own;
}

Result<> Client::read(u64 address, ByteSpan into) const {
  if (into.empty()) return {};
  TRY(transfer_all(::process_vm_readv, thread_, address, into));
  if (!is_waiting()) return fail(ESRCH);
  return {};
}

Result<> Client::write(u64 address, ByteView bytes) const {
  if (bytes.empty()) return {};
  if (!is_waiting()) return fail(ESRCH);
  return transfer_all(::process_vm_writev, thread_, address, bytes);
}

Result<Bytes> Client::read_bytes(u64 address, size_t size) const {
  Bytes bytes(size);
  TRY(read(address, bytes));
  return bytes;
}

Result<std::string> Client::read_string(u64 address, size_t max_length) const {
  std::string text;
  while (text.size() < max_length) {
    // The page after the terminator may be unmapped.
    char piece[kPageSize];
    const u64 next = address + text.size();
    const size_t size = std::min(kPageSize - next % kPageSize, max_length - text.size());
    TRY(read(next, writable_bytes_of(piece).first(size)));
    const size_t length = ::strnlen(piece, size);
    text.append(piece, length);
    if (length < size) break;
  }
  return text;
}

Result<Credentials> read_credentials(const std::string& directory) {
  const std::string status = TRY(read_file(directory + "status"));
  const ino_t user_namespace = TRY(inode_of(directory + "ns/user"));
  // The ids come as real, effective, saved and file.
  const std::vector<u64> uids = status_numbers(status, "Uid", 10, 4);
  const std::vector<u64> groups = status_numbers(status, "Groups", 10, 0);
  return Credentials{
      .process = static_cast<pid_t>(status_numbers(status, "Tgid", 10)[0]),
      .uid = static_cast<uid_t>(uids[0]),
      .effective_uid = static_cast<uid_t>(uids[1]),
      .file_uid = static_cast<uid_t>(uids[3]),
      .file_gid = static_cast<gid_t>(status_numbers(status, "Gid", 10, 4)[3]),
      .groups = {groups.begin(), groups.end()},
      .umask = static_cast<mode_t>(status_numbers(status, "Umask", 8)[0]),
      .own_capabilities = status_numbers(status, "CapEff", 16)[0],
      .in_initial_user_namespace = user_namespace == kInitialUserNamespace,
  };
}

Result<const Credentials*> Client::credentials() const {
  if (credentials_) return &*credentials_;
  Credentials found = TRY(read_credentials(proc_path("")));
  if (!is_waiting()) return fail(ESRCH);
  credentials_ = std::move(found);
  return &*credentials_;
}

Result<bool> Client::capable_over(int namespace_fd, int capability) const {
  const ino_t own_namespace = TRY(inode_of(proc_path("ns/user")));
  const Credentials& own = *TRY(credentials());
  // A capability reaches down into nested user namespaces, and their creator has them all.
  bool created_child = false;
  for (Fd level(::ioctl(namespace_fd, NS_GET_USERNS)); level;
       level = Fd(::ioctl(level.get(), NS_GET_PARENT))) {
    if (TRY(inode_of(path_of_fd(level.get()))) == own_namespace) {
      return created_child || (own.own_capabilities >> capability & 1) != 0;
    }
    uid_t owner = 0;
    TRY(checked(::ioctl(level.get(), NS_GET_OWNER_UID, &owner), "a namespace's owner"));
    created_child = owner == own.effective_uid;
  }
  return false;
}

std::string Client::proc_path(std::string_view entry) const {
  return fmt::format("/proc/{}/{}", thread_, entry);
}

Result<Fd> Client::open_proc(std::string_view entry, int flags) const {
  Fd file = TRY(open_file(proc_path(entry), flags));
  if (!is_waiting()) return fail(ESRCH);
  return file;
}

Result<Fd> Client::copy_fd(int number) const {
  Fd pidfd(static_cast<int>(::syscall(SYS_pidfd_open, thread_, kPidfdThread)));
  if (!pidfd) {
    pidfd = TRY(owned(::syscall(SYS_pidfd_open, TRY(credentials())->process, 0), "pidfd_open"));
  }
  if (!is_waiting()) return fail(ESRCH);
  Fd copy(static_cast<int>(::syscall(SYS_pidfd_getfd, pidfd.get(), number, 0)));
  if (!copy) return errno == EBADF ? fail(EBADF) : fail_errno("copy a client's fd");
  return copy;
}

// Not with SECCOMP_ADDFD_FLAG_SEND: were we killed in that, the call could return fd 0. This way we
// can also drop our own reference before the client runs on, so that its close is the last one.
Result<int> Client::install_fd(int file, int number, bool close_on_exec) const {
  seccomp_notif_addfd request{
      .id = notification_id_,
      .flags = number >= 0 ? static_cast<u32>(SECCOMP_ADDFD_FLAG_SETFD) : 0,
      .srcfd = static_cast<u32>(file),
      .newfd = static_cast<u32>(std::max(number, 0)),
      .newfd_flags = close_on_exec ? static_cast<u32>(O_CLOEXEC) : 0,
  };
  const int installed = TEMP_FAILURE_RETRY(::ioctl(listener_, SECCOMP_IOCTL_NOTIF_ADDFD, &request));
  if (installed < 0) return fail(errno);
  return installed;
}

void Client::respond(i64 value, int error, bool leave_to_kernel) const {
  seccomp_notif_resp response{
      .id = notification_id_,
      .val = value,
      .error = -error,
      .flags = leave_to_kernel ? static_cast<u32>(SECCOMP_USER_NOTIF_FLAG_CONTINUE) : 0,
  };
  TEMP_FAILURE_RETRY(::ioctl(listener_, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

}  // namespace xb::broker
