#include "broker/records/kept_file.hpp"

#include <bpf/bpf.h>
#include <sys/socket.h>
#include <filesystem>
#include <set>
#include "base/files.hpp"
#include "base/procfs.hpp"
#include "base/shared_memory.hpp"
#include "broker/network/holders.hpp"
#include "broker/network/namespace.hpp"
#include "broker/peers/bpffs_link.hpp"
#include "protocol/reports.hpp"

namespace xb::broker {
namespace {

using Kind = KeptFile::Kind;
using Namespaces = std::map<u64, SharedFd>;

Result<u64> cookie_of(const SharedFd& network) {
  const RouteSocket socket = TRY(TRY(NetworkNamespace::open(network))->open_route_socket());
  u64 cookie = 0;
  socklen_t size = sizeof(cookie);
  TRY(checked(::getsockopt(socket.fd(), SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &size),
              "identify a namespace"));
  return cookie;
}

// Those that nothing holds any longer are left out.
Result<Namespaces> find_namespaces(std::set<u64> wanted) {
  Namespaces found;
  const SharedFd ours = share(TRY(open_file("/proc/thread-self/ns/net", O_RDONLY)));
  if (const u64 id = TRY(namespace_id(ours->get())); wanted.erase(id) != 0) found[id] = ours;
  // One search can miss a holder that forks and exits just then.
  for (int search = 0; search < 2 && !wanted.empty(); ++search) {
    find_namespace_holder({}, [&](const NamespaceHolder& holder) {
      if (!wanted.contains(holder.network_id)) return false;
      if (Result<Fd> fd = holder.open_namespace()) {
        found[holder.network_id] = share(std::move(*fd));
        wanted.erase(holder.network_id);
      }
      return wanted.empty();
    });
  }
  // A search without fds finds nothing, which must not pass for the end of a namespace.
  std::array<Fd, 4> spare;
  for (Fd& fd : spare) fd = TRY(duplicate(ours->get()));
  return found;
}

}  // namespace

Result<KeptFiles> KeptFiles::open(const state::Paths& paths, FdHolder& holder, HeldFds inherited) {
  KeptFiles files(paths, holder, std::move(inherited));
  const Result<bpffs::Location> memory = locate(AT_FDCWD, paths.memory);
  if (!memory) return fail(EUCLEAN, "{}: {}", paths.memory, memory.error().text());
  files.memory_device_ = memory->device;
  files.namespace_device_ = TRY(locate(AT_FDCWD, "/proc/self/ns/net")).device;
  return files;
}

Result<Fd> KeptFiles::create_memory(u64 size) const {
  Fd memory = TRY(open_file(paths_.memory, O_TMPFILE | O_RDWR, 0600));
  TRY(checked(::ftruncate(memory.get(), static_cast<off_t>(size)), "size shared memory"));
  return memory;
}

std::string KeptFiles::name_of(const KeptFile& file) const {
  if (file.kind == Kind::held) return fmt::format("{}{}", protocol::kBrokersFdPrefix, file.number);
  return fmt::format("{}/{}", file.kind == Kind::memory ? paths_.memory : paths_.kernel,
                     file.number);
}

Result<KeptFile> KeptFiles::keep(const SharedFd& fd) {
  const bpffs::Location location = TRY(locate(fd->get()));
  if (location.device == namespace_device_) {
    const u64 cookie = TRY(cookie_of(fd));
    return KeptFile{Kind::network, location.inode, cookie};
  }
  if (const int seals = ::fcntl(fd->get(), F_GET_SEALS); seals > 0 && (seals & F_SEAL_WRITE) != 0) {
    const std::string contents = TRY(read_all(fd->get()));
    return KeptFile{.kind = Kind::constant, .contents = Bytes(contents.begin(), contents.end())};
  }
  KeptFile file{.number = ++last_number_};
  const std::string path = path_of_fd(fd->get());
  if (location.device == memory_device_) {
    file.kind = Kind::memory;
    TRY(checked(
        ::linkat(AT_FDCWD, path.c_str(), AT_FDCWD, name_of(file).c_str(), AT_SYMLINK_FOLLOW),
        "keep shared memory"));
  } else if (link_target(path).starts_with("anon_inode:bpf")) {
    file.kind = Kind::kernel;
    TRY(checked(::bpf_obj_pin(fd->get(), name_of(file).c_str()), "pin an object of the kernel's"));
  } else {
    TRY(holder_.hold(name_of(file), fd));
  }
  return file;
}

void KeptFiles::drop(const KeptFile& file) const {
  if (file.kind == Kind::held) holder_.release(name_of(file));
  if (file.kind == Kind::memory || file.kind == Kind::kernel) ::unlink(name_of(file).c_str());
}

Result<SharedFd> KeptFiles::reopen_one(const KeptFile& file) const {
  if (file.kind == Kind::constant)
    return share(TRY(create_sealed_file("xdp-broker-constant", file.contents)));
  const std::string name = name_of(file);
  if (file.kind == Kind::held) return inherited_.contains(name) ? inherited_.at(name) : nullptr;
  Result<Fd> fd = file.kind == Kind::memory ? open_file(name, O_RDWR)
                                            : owned(::bpf_obj_get(name.c_str()), name.c_str());
  if (!fd && fd.error().code == ENOENT) return fail(EUCLEAN, "{} is missing", name);
  return std::move(fd).map(share);
}

Result<std::vector<SharedFd>> KeptFiles::reopen(const std::vector<const KeptFile*>& files) {
  std::set<u64> wanted;
  for (const KeptFile* file : files) {
    if (file->kind == Kind::network) wanted.insert(file->number);
  }
  Namespaces networks = TRY(find_namespaces(std::move(wanted)));
  std::vector<SharedFd> fds;
  for (const KeptFile* file : files) {
    if (file->kind == Kind::network) {
      const SharedFd& network = networks[file->number];
      fds.push_back(network && TRY(cookie_of(network)) == file->cookie ? network : nullptr);
    } else {
      last_number_ = std::max(last_number_, file->number);
      fds.push_back(TRY(reopen_one(*file)));
    }
  }
  return fds;
}

void KeptFiles::drop_all_but(const std::vector<const KeptFile*>& files) {
  std::set<std::string> named;
  for (const KeptFile* file : files) {
    if (file->kind != Kind::network) named.insert(name_of(*file));
  }
  for (const auto& [name, fd] : std::exchange(inherited_, {})) {
    if (!named.contains(name)) holder_.release(name);
  }
  for (const std::string& directory : {paths_.memory, paths_.kernel}) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
      if (!named.contains(entry.path())) ::unlink(entry.path().c_str());
    }
  }
}

}  // namespace xb::broker
