#include "bpffs/service.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mount.h>

#include <array>

#include "base/log.hpp"

namespace xb::bpffs {
namespace {

// How many requests one connection has served in a row. Closes are queued without waiting for us,
// and all must be seen before the broker gets an answer. Any other request has its caller wait.
constexpr int kAllCloses = 1 << 20;
constexpr int kFairShare = 64;

Result<SharedFd> create_event() {
  return share(TRY(owned(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")));
}

// Lets a newer kernel take the path of those without passthrough, so that tests can cover it.
bool passthrough_allowed() { return std::getenv("XDP_BROKER_NO_PASSTHROUGH") == nullptr; }

}  // namespace

Service::Service()
    : buffer_(Connection::kBufferSize),
      references_([this] { ::eventfd_write(welcome_.has_released->get(), 1); }),
      questions_([this] { ::eventfd_write(welcome_.has_questions->get(), 1); }),
      object_files_(references_, questions_) {}

Result<std::unique_ptr<Service>> Service::create(Channel new_brokers) {
  std::unique_ptr<Service> service(new Service);
  service->new_brokers_ = std::move(new_brokers);
  service->connections_ = TRY(owned(::epoll_create1(EPOLL_CLOEXEC), "epoll_create"));
  service->welcome_.has_released = TRY(create_event());
  service->welcome_.has_questions = TRY(create_event());
  TRY(service->mount_all());
  return service;
}

Result<> Service::mount_all() {
  constexpr u32 kInert = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;
  Connection& objects = object_files_.connection();
  welcome_.object_files = share(TRY(objects.mount({.root_mode = 0700,
                                                   .attributes = kInert | MOUNT_ATTR_NOATIME,
                                                   .passthrough = passthrough_allowed()})));
  TRY(watch(objects));
  welcome_.default_mount = TRY(handle(CreateMount{.attributes = kInert}));
  return {};
}

Result<> Service::watch(const Connection& connection) const {
  epoll_event event = {.events = EPOLLIN, .data = {.u64 = connection.device()}};
  TRY(checked(::epoll_ctl(connections_.get(), EPOLL_CTL_ADD, connection.fd(), &event), "epoll"));
  return {};
}

void Service::run() {
  for (;;) {
    std::array<pollfd, 3> sources = {
        {{connections_.get(), POLLIN}, {broker_.fd(), POLLIN}, {new_brokers_.fd(), POLLIN}}};
    if (::poll(sources.data(), sources.size(), -1) < 0) continue;
    if (sources[0].revents != 0) serve_connections();
    if (sources[1].revents != 0) serve_broker();
    if (sources[2].revents == 0) continue;

    const Result<SharedFd> socket = new_brokers_.receive<SharedFd>();
    if (!socket && socket.error().code == EPIPE) return;
    Result<Fd> ours = socket.and_then([](const SharedFd& fd) { return duplicate(fd->get()); });
    if (!ours) log::error("bpffs cannot take on the new broker: {}", ours.error().text());
    broker_ = ours ? Channel(std::move(*ours)) : Channel();
  }
}

void Service::serve_connections() {
  std::array<epoll_event, kMaxMounts + 1> events;  // NOLINT: filled by the kernel.
  const int count = ::epoll_wait(connections_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const auto mount = mounts_.find(event.data.u64);
    Connection& connection =
        mount == mounts_.end() ? object_files_.connection() : mount->second->connection();
    if (connection.serve_queued(buffer_, mount == mounts_.end() ? kAllCloses : kFairShare))
      continue;
    ::epoll_ctl(connections_.get(), EPOLL_CTL_DEL, connection.fd(), nullptr);
    if (mount != mounts_.end()) mounts_.erase(mount);
  }
  questions_.finish_interrupted();
}

void Service::serve_broker() {
  const Result<Request> request = broker_.receive<Request>();
  // A close() or umount() that has returned has queued its part, and the answer must reflect it.
  serve_connections();
  const auto answer = [this](const auto& asked) { return broker_.answer(handle(asked)); };
  const Result<> answered = request ? std::visit(answer, *request) : fail(request.error());
  if (answered) return;
  if (answered.error().code != EPIPE) log::error("bpffs: {}", answered.error().text());
  broker_ = {};
}

Result<Welcome> Service::handle(const Hello& request) {
  object_files_.admit(request.broker);
  questions_.offer_again();
  TRY(handle(TakeReleased{}));
  Welcome welcome = welcome_;
  welcome.held = references_.held();
  return welcome;
}

Result<std::vector<ObjectRef>> Service::handle(const TakeReleased& /*request*/) {
  std::vector<ObjectRef> released = references_.take_released();
  for (const ObjectRef object : released) object_files_.drop_memory(object);
  return released;
}

Result<SharedFd> Service::handle(const CreateMount& request) {
  if (mounts_.size() >= kMaxMounts) {
    return fail(ENOSPC, "a broker serves at most {} bpffs mounts", kMaxMounts);
  }
  auto files = std::make_unique<PinFiles>(references_, questions_, request.root);
  Connection& connection = files->connection();
  Fd mount = TRY(connection.mount({.root_mode = request.root.mode,
                                   .attributes = request.attributes,
                                   .kernel_checks_permissions = true}));
  if (request.as_context) mount = TRY(connection.another_context());
  TRY(watch(connection));
  // This replaces an entry only if that mount has just gone and its device number is reused.
  mounts_[connection.device()] = std::move(files);
  return share(std::move(mount));
}

Result<bool> Service::handle(const IsBpffs& request) { return mounts_.contains(request.device); }

Result<> Service::handle(const Pin& request) {
  const auto mount = mounts_.find(request.directory.device);
  if (mount == mounts_.end()) return fail(EPERM);
  return mount->second->pin(request);
}

Result<ObjectRef> Service::handle(const FindPin& request) {
  const auto mount = mounts_.find(request.file.device);
  if (mount == mounts_.end()) return fail(EACCES);
  return mount->second->pinned_object(request.file.inode);
}

Result<bool> Service::handle(const BackWithMemory& request) {
  if (!request.memory) return fail(EINVAL);
  // If the broker never opens a file, the memory goes when it next takes what is released.
  references_.add(request.object);
  references_.remove(request.object);
  return object_files_.back_with_memory(request.object, *request.memory);
}

Result<> Service::handle(const WakePollers& request) {
  object_files_.wake_pollers(request.object);
  return {};
}

Result<std::vector<Question>> Service::handle(const TakeQuestions& /*request*/) {
  return questions_.take();
}

Result<> Service::handle(const Answer& request) {
  questions_.answer(request);
  return {};
}

}  // namespace xb::bpffs
