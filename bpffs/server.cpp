#include "bpffs/server.hpp"

#include <sys/mount.h>
#include <sys/stat.h>

#include <csignal>

#include "bpffs/service.hpp"

namespace xb::bpffs {
namespace {

// A thread that leaves all signals to the others.
std::thread start_without_signals(std::function<void()> work) {
  sigset_t all;
  sigset_t previous;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &previous);
  std::thread thread(std::move(work));
  ::pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return thread;
}

}  // namespace

Result<std::unique_ptr<Server>> Server::start(const std::string& mount_point, SavedState saved) {
  if (::mkdir(mount_point.c_str(), 0700) != 0 && errno != EEXIST) {
    return fail_errno("create {}", mount_point);
  }
  std::unique_ptr<Server> server(new Server);
  auto [ours, theirs] = TRY(Channel::create_pair());
  server->new_brokers_ = std::move(ours);
  server->service_ = TRY(Service::create(std::move(saved), std::move(theirs)));
  server->thread_ = start_without_signals([&service = *server->service_] { service.run(); });

  if (::move_mount(server->service_->default_mount(), "", AT_FDCWD, mount_point.c_str(),
                   MOVE_MOUNT_F_EMPTY_PATH) != 0) {
    return fail_errno("mount bpffs at {}", mount_point);
  }
  server->mount_point_ = mount_point;
  return server;
}

Server::~Server() {
  if (!mount_point_.empty()) {
    ::umount2(mount_point_.c_str(), MNT_DETACH);
    ::rmdir(mount_point_.c_str());
  }
  new_brokers_ = {};  // Which ends the thread.
  if (thread_.joinable()) thread_.join();
}

Result<Channel> Server::connect() {
  auto [ours, theirs] = TRY(Channel::create_pair());
  TRY(new_brokers_.send(share(ours.release())));
  return std::move(theirs);
}

}  // namespace xb::bpffs
