#include "bpffs/service.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mount.h>

#include <array>
#include <chrono>

#include "base/log.hpp"

namespace xb::bpffs {
namespace {

// How many requests one connection has served in a row. Closes are queued without waiting for us,
// and all must be seen before the broker gets an answer. Any other request has its caller wait.
constexpr int kAllCloses = 1 << 20;
constexpr int kFairShare = 64;

constexpr u64 kDefaultMountId = 0;
constexpr std::chrono::milliseconds kStrandedCheckPeriod{500};

Result<SharedFd> create_event() {
  return share(TRY(owned(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")));
}

// Lets a newer kernel take the path of those without passthrough, so that tests can cover it.
bool passthrough_allowed() { return std::getenv("XDP_BROKER_NO_PASSTHROUGH") == nullptr; }

}  // namespace

Service::Service(SavedState saved)
    : saved_(std::move(saved)),
      buffer_(Connection::kBufferSize),
      references_([this] { ::eventfd_write(welcome_.has_released->get(), 1); }),
      questions_([this] { ::eventfd_write(welcome_.has_questions->get(), 1); }),
      object_files_(saved_, references_, questions_) {}

Result<std::unique_ptr<Service>> Service::create(SavedState saved, Channel new_brokers) {
  std::unique_ptr<Service> service(new Service(std::move(saved)));
  service->new_brokers_ = std::move(new_brokers);
  service->connections_ = TRY(owned(::epoll_create1(EPOLL_CLOEXEC), "epoll_create"));
  service->welcome_.has_released = TRY(create_event());
  service->welcome_.has_questions = TRY(create_event());
  TRY(service->mount_all());
  return service;
}

Result<> Service::mount_all() {
  constexpr u32 kInert = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;
  welcome_.object_files = share(TRY(object_files_.start(passthrough_allowed())));
  TRY(watch(object_files_.connection()));

  // The default mount's row comes first, if there is any.
  const auto rows = TRY(saved_.take<PinFiles::Row>());
  auto files = new_pin_files(kDefaultMountId, {.attributes = kInert});
  if (!rows.empty()) TRY(files->restore(rows.front()));
  welcome_.default_mount = share(TRY(files->mount()));
  for (const PinFiles::Row& row : rows) {
    if (row.id != kDefaultMountId) TRY(restore_mount(row, *files));
  }
  TRY(serve(std::move(files)));
  TRY(saved_.check_all_taken());
  return saved_.commit();
}

// A mount whose connection was lost is dead, but its pins may be all that holds a running program.
Result<> Service::restore_mount(const PinFiles::Row& row, PinFiles& default_files) {
  last_mount_id_ = std::max(last_mount_id_, row.id);
  auto files = new_pin_files(row.id, {});
  TRY(files->restore(row));
  if (const SharedFd connection = saved_.take_fd(files->connection_name())) {
    if (TRY(files->take_over(connection))) return serve(std::move(files));
  } else if (const std::string name = TRY(default_files.adopt_pins_of(*files)); !name.empty()) {
    log::warning("a bpffs mount died with the last supervisor; its pins are in /sys/fs/bpf/{}",
                 name);
  }
  files->erase();
  return {};
}

std::unique_ptr<PinFiles> Service::new_pin_files(u64 id, const CreateMount& request) {
  return std::make_unique<PinFiles>(saved_, references_, questions_, id, request);
}

Result<> Service::serve(std::unique_ptr<PinFiles> files) {
  TRY(watch(files->connection()));
  std::unique_ptr<PinFiles>& place = mounts_[files->connection().device()];
  // That mount has just gone, and its device number is reused.
  if (place) place->erase();
  place = std::move(files);
  return {};
}

Result<> Service::watch(const Connection& connection) const {
  epoll_event event = {.events = EPOLLIN, .data = {.u64 = connection.device()}};
  TRY(checked(::epoll_ctl(connections_.get(), EPOLL_CTL_ADD, connection.fd(), &event), "epoll"));
  return {};
}

void Service::commit() {
  if (const Result<> kept = saved_.commit(); !kept) log::error("bpffs: {}", kept.error().text());
}

void Service::run() {
  using Clock = std::chrono::steady_clock;
  for (auto next_check = Clock::now();; commit()) {
    const bool must_check = object_files_.has_stranded_files();
    if (must_check && Clock::now() >= next_check) {
      object_files_.release_closed_stranded_files();
      next_check = Clock::now() + kStrandedCheckPeriod;
    }
    std::array<pollfd, 3> sources = {
        {{connections_.get(), POLLIN}, {broker_.fd(), POLLIN}, {new_brokers_.fd(), POLLIN}}};
    if (::poll(sources.data(), sources.size(), must_check ? kStrandedCheckPeriod.count() : -1) < 0)
      continue;
    if (sources[0].revents != 0) serve_connections();
    if (sources[1].revents != 0) serve_broker();
    if (sources[2].revents == 0) continue;

    const Result<SharedFd> socket = new_brokers_.receive<SharedFd>();
    if (!socket && socket.error().code == EPIPE) return commit();
    Result<Fd> ours = socket.and_then([](const SharedFd& fd) { return duplicate(fd->get()); });
    if (!ours) log::error("bpffs cannot take on the new broker: {}", ours.error().text());
    broker_ = ours ? Channel(std::move(*ours)) : Channel();
  }
}

void Service::serve_connections() {
  std::array<epoll_event, kMaxMounts + 1> events;  // NOLINT: filled by the kernel.
  const int count = ::epoll_wait(connections_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
    const auto mount = mounts_.find(u64{event.data.u64});  // A copy, as the struct is packed.
    Connection& connection =
        mount == mounts_.end() ? object_files_.connection() : mount->second->connection();
    if (connection.serve_queued(buffer_, mount == mounts_.end() ? kAllCloses : kFairShare))
      continue;
    ::epoll_ctl(connections_.get(), EPOLL_CTL_DEL, connection.fd(), nullptr);
    if (mount == mounts_.end()) continue;
    mount->second->erase();
    mounts_.erase(mount);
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
  auto files = new_pin_files(++last_mount_id_, request);
  Result<Fd> mount = files->mount();
  if (mount && request.as_context) mount = files->connection().another_context();
  if (!mount) {
    files->erase();
    return fail(mount.error());
  }
  TRY(serve(std::move(files)));
  return share(std::move(*mount));
}

Result<SharedFd> Service::handle(const OpenContext& request) {
  const auto mount = mounts_.find(request.device);
  if (mount == mounts_.end()) return fail(ENODEV, "that bpffs has gone");
  return mount->second->connection().another_context().map(share);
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
