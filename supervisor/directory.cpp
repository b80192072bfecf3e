#include "supervisor/directory.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <climits>
#include <cstdlib>

#include "base/files.hpp"

namespace xb::supervisor {
namespace {

constexpr const char* kDefaultDirectory = "/run/xdp-broker";
constexpr const char* kSocketName = "control";
constexpr const char* kServiceSocketName = "services";
// Ends with the version of what is said on it.
constexpr const char* kTakeoverSocketName = "takeover-1";
constexpr const char* kLockName = "lock";
constexpr const char* kMountPointName = "bpffs";

// Goes by the directory's fd, because its path may be longer than a socket address.
sockaddr_un address_in(const Fd& directory, const char* name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (path_of_fd(directory.get()) + "/" + name).copy(address.sun_path, sizeof(address.sun_path) - 1);
  return address;
}

Result<Fd> new_unix_socket(int type) {
  return owned(::socket(AF_UNIX, type | SOCK_CLOEXEC, 0), "create a socket");
}

Result<Fd> listen_in(const Fd& directory, const char* name, int type) {
  ::unlinkat(directory.get(), name, 0);
  Fd socket = TRY(new_unix_socket(type | SOCK_NONBLOCK));
  // bind() gives the file the socket's own mode.
  TRY(checked(::fchmod(socket.get(), 0600), "restrict the socket to root"));
  const sockaddr_un address = address_in(directory, name);
  if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen on the {} socket", name);
  }
  return socket;
}

std::optional<pid_t> lock_holder(const Fd& file) {
  struct flock lock = {.l_type = F_WRLCK};
  if (::fcntl(file.get(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return lock.l_pid;
}

}  // namespace

std::string Directory::configured_path() {
  const char* configured = std::getenv(kVariable);
  if (configured == nullptr || *configured == '\0') return kDefaultDirectory;
  char current[PATH_MAX];
  if (*configured == '/' || ::getcwd(current, sizeof(current)) == nullptr) return configured;
  return fmt::format("{}/{}", current, configured);
}

Result<Directory> Directory::open(const std::string& path) {
  return Directory(path, TRY(open_file(path, O_PATH | O_DIRECTORY)));
}

Result<Directory> Directory::create(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (::mkdir(path.substr(0, end).c_str(), 0755) != 0 && errno != EEXIST) break;
  }
  const int cause = errno;
  Result<Directory> directory = open(path);
  if (directory) return directory;
  const Error error{directory.error().code == ENOENT ? cause : directory.error().code};
  return fail(error.code, "cannot use {}: {}; set {} to a directory that root can write to", path,
              error.text(), kVariable);
}

std::string Directory::mount_point() const { return path_ + "/" + kMountPointName; }

Result<Channel> Directory::connect() const { return connect_to(kSocketName); }

Result<Channel> Directory::connect_as_service() const { return connect_to(kServiceSocketName); }

Result<Channel> Directory::connect_for_takeover() const { return connect_to(kTakeoverSocketName); }

Result<Channel> Directory::connect_to(const char* name) const {
  Fd socket = TRY(new_unix_socket(SOCK_SEQPACKET));
  const sockaddr_un address = address_in(fd_, name);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    if (errno == ENOENT) errno = ECONNREFUSED;
    return fail_errno("{}/{}", path_, name);
  }
  return Channel(std::move(socket));
}

std::optional<pid_t> Directory::owner() const {
  return lock_holder(Fd(::openat(fd_.get(), kLockName, O_RDONLY | O_CLOEXEC)));
}

// A POSIX lock, because others can test for one without taking it, and it outlasts an exec.
Result<Fd> Directory::lock() const {
  Fd file(::openat(fd_.get(), kLockName, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return fail_errno("{}/{}", path_, kLockName);
  struct flock lock = {.l_type = F_WRLCK};
  if (::fcntl(file.get(), F_SETLK, &lock) == 0) return file;
  if (errno != EAGAIN && errno != EACCES) return fail_errno("lock {}/{}", path_, kLockName);
  return fail(EADDRINUSE,
              "a broker (pid {}) already serves {}; end it with `xdp-broker stop`, or set {}",
              lock_holder(file).value_or(0), path_, kVariable);
}

Result<Fd> Directory::listen_for_commands() const {
  return listen_in(fd_, kSocketName, SOCK_SEQPACKET);
}

Result<Fd> Directory::listen_for_oci() const { return listen_in(fd_, kOciSocketName, SOCK_STREAM); }

Result<Fd> Directory::listen_for_services() const {
  Fd socket = TRY(listen_in(fd_, kServiceSocketName, SOCK_SEQPACKET));
  TRY(checked(::fchmodat(fd_.get(), kServiceSocketName, 0666, 0), "open the socket to services"));
  return socket;
}

Result<Fd> Directory::listen_for_takeover() const {
  return listen_in(fd_, kTakeoverSocketName, SOCK_SEQPACKET);
}

void Directory::vacate() const {
  for (const char* name : {kSocketName, kOciSocketName, kServiceSocketName, kTakeoverSocketName})
    ::unlinkat(fd_.get(), name, 0);
  ::unlinkat(fd_.get(), kMountPointName, AT_REMOVEDIR);
}

void Directory::remove() const {
  vacate();
  for (const char* name : {kLockName, kLogName}) ::unlinkat(fd_.get(), name, 0);
  ::rmdir(path_.c_str());
}

}  // namespace xb::supervisor
