#include "bpffs/connection.hpp"

#include <linux/fuse.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <chrono>

#include "base/files.hpp"

namespace xb::bpffs {
namespace {

// The passthrough ABI, which neither libfuse 3.14 nor the headers of Linux 6.1 know.
constexpr u32 kInitPassthrough = 1U << 5;  // In flags2.
constexpr u32 kOpenPassthrough = 1U << 7;
struct BackingMap {
  i32 fd;
  u32 flags;
  u64 padding;
};
constexpr unsigned long kBackingOpen = _IOW(FUSE_DEV_IOC_MAGIC, 1, BackingMap);
constexpr unsigned long kBackingClose = _IOW(FUSE_DEV_IOC_MAGIC, 2, u32);
struct OpenReply {
  u64 handle;
  u32 flags;
  i32 backing_id;
};
constexpr size_t kMaxStackDepthOffset = offsetof(fuse_init_out, flags2) + sizeof(u32);

struct Init {
  fuse_in_header header;
  fuse_init_in offer;
};

Result<> configure(const Fd& context, const char* key, const std::string& value) {
  TRY(checked(::fsconfig(context.get(), FSCONFIG_SET_STRING, key, value.c_str(), 0), key));
  return {};
}

Result<> enable(const Fd& context, const char* key) {
  TRY(checked(::fsconfig(context.get(), FSCONFIG_SET_FLAG, key, nullptr, 0), key));
  return {};
}

Result<Fd> create_context(int device, const Connection::Options& options) {
  Fd context = TRY(owned(::fsopen("fuse", FSOPEN_CLOEXEC), "open the FUSE file system"));
  TRY(configure(context, "source", "xdp-broker"));
  TRY(configure(context, "subtype", "bpf"));
  TRY(configure(context, "fd", std::to_string(device)));
  TRY(configure(context, "rootmode", fmt::format("{:o}", S_IFDIR | options.root_mode)));
  TRY(configure(context, "user_id", std::to_string(::geteuid())));
  TRY(configure(context, "group_id", std::to_string(::getegid())));
  TRY(enable(context, "allow_other"));
  if (options.kernel_checks_permissions) TRY(enable(context, "default_permissions"));
  TRY(checked(::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "create bpffs"));
  return context;
}

}  // namespace

Connection::Connection(const fuse_lowlevel_ops& operations, void* owner)
    : operations_(operations), owner_(owner) {
  operations_.init = negotiate;
}

Connection::~Connection() {
  if (session_ != nullptr) fuse_session_destroy(session_);
}

Result<Fd> Connection::mount(const Options& options) {
  options_ = options;
  original_ = share(TRY(open_file("/dev/fuse", O_RDWR | O_NONBLOCK)));
  Fd mounted = TRY(mount_again());
  TRY(start_session());
  // INIT is queued, and a successor counts on our having answered it.
  Bytes buffer(kBufferSize);
  serve_queued(buffer, 1);
  return mounted;
}

Result<bool> Connection::take_over(const SharedFd& connection, dev_t device,
                                   const Options& options) {
  pollfd ended{.fd = connection->get()};
  if (::poll(&ended, 1, 0) != 0) return false;
  options_ = options;
  original_ = connection;
  device_ = device;
  TRY(start_session());
  // libfuse serves nothing before an INIT, and the kernel has had its answer.
  Init init{{.len = sizeof init, .opcode = FUSE_INIT},
            {.major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION}};
  next_reply_ = NextReply::drop;
  process(writable_bytes_of(init));
  return true;
}

Result<Fd> Connection::resume(const SharedFd& connection, const Options& options) {
  if (!connection) return Fd();
  options_ = options;
  original_ = connection;
  // First, since the connection can end at any moment until we have a mount of it.
  Result<Fd> mounted = mount_again();
  if (!TRY(take_over(connection, device_, options))) return Fd();
  return mounted;
}

Result<Fd> Connection::mount_again() {
  const Fd context = TRY(another_context());
  Fd mounted =
      TRY(owned(::fsmount(context.get(), FSMOUNT_CLOEXEC, options_.attributes), "mount bpffs"));
  struct statx root {};
  TRY(checked(::statx(mounted.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &root), "statx"));
  device_ = makedev(root.stx_dev_major, root.stx_dev_minor);
  return mounted;
}

Result<> Connection::start_session() {
  Fd clone = TRY(open_file("/dev/fuse", O_RDWR | O_NONBLOCK));
  const u32 number = original_->get();
  TRY(checked(::ioctl(clone.get(), FUSE_DEV_IOC_CLONE, &number), "clone a FUSE connection"));

  char name[] = "bpffs";
  char* arguments[] = {name, nullptr};
  fuse_args parsed = FUSE_ARGS_INIT(1, arguments);
  if (session_ != nullptr) fuse_session_destroy(session_);
  session_ = fuse_session_new(&parsed, &operations_, sizeof operations_, this);
  fuse_opt_free_args(&parsed);
  const fuse_custom_io io = {
      .writev = write_reply,
      .read = [](int fd, void* into, size_t size, void*) { return ::read(fd, into, size); }};
  if (session_ == nullptr || fuse_session_custom_io(session_, &io, clone.get()) != 0) {
    return fail(ENOMEM, "cannot start a FUSE session");
  }
  clone.release();  // The session closes it.
  return {};
}

Result<Fd> Connection::another_context() const {
  return create_context(original_->get(), options_);
}

bool Connection::serve_queued(ByteSpan buffer, int limit) {
  for (int served = 0; served < limit; ++served) {
    const ssize_t size = ::read(fd(), buffer.data(), buffer.size());
    if (size < 0 && errno == EAGAIN) break;
    if (size < 0 && (errno == EINTR || errno == ENOENT)) continue;
    if (size <= 0) return false;
    note_init_request(buffer.first(size));
    process(buffer.first(size));
  }
  return true;
}

void Connection::process(ByteSpan request) {
  current_request_ = request;
  const fuse_buf buffer = {.size = request.size(), .mem = request.data()};
  fuse_session_process_buf(session_, &buffer);
}

u64 Connection::current_poller() const {
  const auto poll = leading_value<fuse_poll_in>(current_request_.subspan(sizeof(fuse_in_header)));
  return poll && (poll->flags & FUSE_POLL_SCHEDULE_NOTIFY) != 0 ? poll->kh : 0;
}

void Connection::wake_poller(u64 poller) const {
  const struct {
    fuse_out_header header;
    fuse_notify_poll_wakeup_out body;
  } notice{{.len = sizeof notice, .error = FUSE_NOTIFY_POLL}, {poller}};
  (void)write_all(fd(), bytes_of(notice));  // It fails only once the connection has ended.
}

void Connection::negotiate(void* /*self*/, fuse_conn_info* info) {
  info->want &= FUSE_CAP_ASYNC_READ | FUSE_CAP_PARALLEL_DIROPS;
  info->max_write = kMaxWrite;
}

void Connection::note_init_request(ByteView request) {
  Init init{};
  if (!options_.passthrough || request.size() < sizeof init) return;
  std::memcpy(&init, request.data(), sizeof init);
  if (init.header.opcode == FUSE_INIT && (init.offer.flags & FUSE_INIT_EXT) != 0 &&
      (init.offer.flags2 & kInitPassthrough) != 0) {
    next_reply_ = NextReply::amend;
  }
}

ssize_t Connection::write_reply(int fd, iovec* parts, int count, void* self) {
  const NextReply action =
      std::exchange(static_cast<Connection*>(self)->next_reply_, NextReply::send);
  if (action == NextReply::drop) return 0;
  if (action == NextReply::amend && count == 2 && parts[1].iov_len == sizeof(fuse_init_out)) {
    auto* reply = static_cast<fuse_init_out*>(parts[1].iov_base);
    reply->flags |= FUSE_INIT_EXT;
    reply->flags2 |= kInitPassthrough;
    const u32 max_stack_depth = 1;
    std::memcpy(writable_bytes_of(*reply).data() + kMaxStackDepthOffset, &max_stack_depth,
                sizeof max_stack_depth);
  }
  return ::writev(fd, parts, count);
}

void Connection::invalidate_attributes(u64 inode) {
  // The negative offset spares the page cache, so this never waits for a request of our own.
  fuse_lowlevel_notify_inval_inode(session_, inode, -1, 0);
}

Result<int> Connection::add_backing(int file) const {
  const BackingMap backing = {.fd = file};
  return checked(::ioctl(fd(), kBackingOpen, &backing), "FUSE passthrough");
}

void Connection::remove_backing(int id) const { ::ioctl(fd(), kBackingClose, &id); }

u64 new_file_handle() {
  static u64 last = std::chrono::steady_clock::now().time_since_epoch().count();
  return ++last;
}

bool reply_open(fuse_req_t request, u64 handle, u32 flags, int backing_id) {
  // With FLUSH, every close() would wait for us.
  const OpenReply reply = {.handle = handle,
                           .flags = FOPEN_NOFLUSH | flags | (backing_id > 0 ? kOpenPassthrough : 0),
                           .backing_id = backing_id};
  return fuse_reply_buf(request, reinterpret_cast<const char*>(&reply), sizeof reply) == 0;
}

void reply_from_file(fuse_req_t request, int file, size_t size, off_t offset) {
  std::string contents(size, '\0');
  const ssize_t length = ::pread(file, contents.data(), size, offset);
  if (length < 0) {
    fuse_reply_err(request, errno);
  } else {
    fuse_reply_buf(request, contents.data(), length);
  }
}

}  // namespace xb::bpffs
