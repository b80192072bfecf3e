#include "bpffs/object_files.hpp"

#include <linux/fuse.h>
#include <poll.h>
#include <sys/mount.h>

#include <charconv>
#include <csignal>

#include "base/shared_memory.hpp"

namespace xb::bpffs {
namespace {

constexpr const char* kConnectionName = "fuse-objects";

std::string pages_name(ObjectRef object) { return fmt::format("fuse-pages-{}", object); }

}  // namespace

ObjectFiles::ObjectFiles(SavedState& saved, References& references, Questions& questions)
    : saved_(saved),
      references_(references),
      questions_(questions),
      connection_(operations(), this) {}

ObjectFiles::~ObjectFiles() { questions_.abandon(&connection_); }

fuse_lowlevel_ops ObjectFiles::operations() {
  return {
      .lookup = Connection::handler<&ObjectFiles::lookup>,
      .getattr = Connection::handler<&ObjectFiles::getattr>,
      .setattr = Connection::handler<&ObjectFiles::setattr>,
      .unlink = Connection::handler<&ObjectFiles::unlink>,
      .open = Connection::handler<&ObjectFiles::open>,
      .read = Connection::handler<&ObjectFiles::read>,
      .write = Connection::handler<&ObjectFiles::write>,
      .release = Connection::handler<&ObjectFiles::release>,
      .poll = Connection::handler<&ObjectFiles::poll>,
  };
}

Result<Fd> ObjectFiles::start(bool passthrough) {
  const Connection::Options options{
      .root_mode = 0700,
      .attributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOATIME,
      .passthrough = passthrough};
  Fd mount = TRY(connection_.resume(saved_.take_fd(kConnectionName), options));
  const bool connection_lives = static_cast<bool>(mount);
  if (!connection_lives) {
    mount = TRY(connection_.mount(options));
    TRY(saved_.holder().hold(kConnectionName, connection_.original()));
  }
  TRY(restore_memories(connection_lives));
  TRY(restore_open_files(connection_lives));
  release_closed_stranded_files();
  return mount;
}

Result<> ObjectFiles::restore_memories(bool connection_lives) {
  for (const MemoryRow& row : TRY(saved_.take<MemoryRow>())) {
    Memory& memory = memories_[row.object] = {row, saved_.take_fd(pages_name(row.object))};
    if (!connection_lives) memory.backing_id = 0;
    if (memory.backing_id == 0 && !(connection_lives && memory.pages)) drop_memory(row.object);
    // It goes with the next that are released, unless a file or a pin holds it.
    references_.add(row.object);
    references_.remove(row.object);
  }
  return {};
}

Result<> ObjectFiles::restore_open_files(bool connection_lives) {
  for (const OpenRow& row : TRY(saved_.take<OpenRow>())) {
    open_[row.handle] = row;
    references_.add(row.object);
    if (!connection_lives || row.device != connection_.device()) {
      stranded_.add({row.device, row.object});
      stranded_handles_.push_back(row.handle);
    } else if (const auto memory = memories_.find(row.object);
               memory != memories_.end() && row.poller != 0) {
      memory->second.pollers[row.handle] = row.poller;
      connection_.wake_poller(row.poller);
    }
  }
  return {};
}

void ObjectFiles::release_closed_stranded_files() {
  const std::set<StrandedFiles::File> closed = stranded_.take_closed();
  std::erase_if(stranded_handles_, [&](u64 handle) {
    const OpenRow& row = open_.at(handle);
    if (!closed.contains({row.device, row.object})) return false;
    close(handle);
    return true;
  });
}

// Nobody waits for this, so the service commits it later.
void ObjectFiles::close(u64 handle) {
  const auto node = open_.extract(handle);
  if (!node) return;
  references_.remove(node.mapped().object);
  saved_.erase<OpenRow>(std::to_string(handle));
}

Result<bool> ObjectFiles::back_with_memory(ObjectRef object, const Fd& memory) {
  if (const auto known = memories_.find(object); known != memories_.end()) {
    return known->second.backing_id > 0;
  }
  struct stat status {};
  TRY(checked(::fstat(memory.get(), &status), "fstat"));
  const MemoryRow row{object, static_cast<u64>(status.st_size),
                      connection_.add_backing(memory.get()).value_or(0)};
  const bool passes_through = row.backing_id > 0;
  SharedFd pages;
  if (!passes_through) {
    pages = share(TRY(create_shared_memory("bpffs-pages", row.size)));
    TRY(saved_.holder().hold(pages_name(object), pages));
  }
  memories_[object] = {row, pages};
  saved_.put(std::to_string(object), row);
  return passes_through;
}

void ObjectFiles::drop_memory(ObjectRef object) {
  const auto node = memories_.extract(object);
  if (!node) return;
  saved_.erase<MemoryRow>(std::to_string(object));
  // Its id is soon another's, and must not be removed twice.
  if (node.mapped().backing_id > 0 && saved_.commit())
    connection_.remove_backing(static_cast<int>(node.mapped().backing_id));
  if (node.mapped().pages) saved_.holder().release(pages_name(object));
}

void ObjectFiles::wake_pollers(ObjectRef object) {
  const auto memory = memories_.find(object);
  if (memory == memories_.end()) return;
  for (const auto& [handle, poller] : memory->second.pollers) connection_.wake_poller(poller);
}

ObjectFiles::Memory* ObjectFiles::memory_of(u64 file) {
  const auto memory = memories_.find(object_of_file(file));
  return memory == memories_.end() ? nullptr : &memory->second;
}

struct stat ObjectFiles::attributes(u64 file) {
  const Memory* memory = memory_of(file);
  struct stat status {};
  status.st_ino = file;
  status.st_mode = file == FUSE_ROOT_ID ? S_IFDIR | 0700 : S_IFREG | 0600;
  status.st_nlink = 1;
  status.st_size = memory != nullptr ? static_cast<off_t>(memory->size) : 0;
  return status;
}

bool ObjectFiles::is_admitted(fuse_req_t request) const {
  return ::tgkill(admitted_, fuse_req_ctx(request)->pid, 0) == 0;
}

void ObjectFiles::lookup(fuse_req_t request, fuse_ino_t /*directory*/, const char* name) {
  u64 file = 0;
  std::from_chars(name, name + std::strlen(name), file);
  if (object_of_file(file) == 0 || !is_admitted(request)) {
    fuse_reply_err(request, ENOENT);
    return;
  }
  const fuse_entry_param entry = {.ino = file,
                                  .attr = attributes(file),
                                  .attr_timeout = kCacheSeconds,
                                  .entry_timeout = kCacheSeconds};
  fuse_reply_entry(request, &entry);
}

void ObjectFiles::getattr(fuse_req_t request, fuse_ino_t file, fuse_file_info* /*info*/) {
  const struct stat status = attributes(file);
  fuse_reply_attr(request, &status, kCacheSeconds);
}

void ObjectFiles::setattr(fuse_req_t request, fuse_ino_t /*file*/, struct stat* /*values*/,
                          int /*fields*/, fuse_file_info* /*info*/) {
  fuse_reply_err(request, EOPNOTSUPP);
}

// All that this does is to make the kernel forget the file.
void ObjectFiles::unlink(fuse_req_t request, fuse_ino_t /*directory*/, const char* /*name*/) {
  fuse_reply_err(request, is_admitted(request) ? 0 : EPERM);
}

void ObjectFiles::open(fuse_req_t request, fuse_ino_t file, fuse_file_info* info) {
  if (!is_admitted(request)) {
    fuse_reply_err(request, ENXIO);
    return;
  }
  const u64 handle = (info->flags & kOpenUncounted) != 0 ? kUncountedHandle : new_file_handle();
  if (handle != kUncountedHandle) {
    const OpenRow& row = open_[handle] = {handle, connection_.device(), object_of_file(file)};
    references_.add(row.object);
    saved_.put(std::to_string(handle), row);
    if (const Result<> kept = saved_.commit(); !kept) {
      close(handle);
      fuse_reply_err(request, kept.error().code);
      return;
    }
  }
  const Memory* memory = memory_of(file);
  // Direct I/O brings read() and write() here, to be refused. Only mmap() passes through.
  const u32 flags = memory != nullptr && memory->pages ? FOPEN_KEEP_CACHE : FOPEN_DIRECT_IO;
  const int backing_id = memory != nullptr ? static_cast<int>(memory->backing_id) : 0;
  if (!reply_open(request, handle, flags, backing_id)) close(handle);
}

void ObjectFiles::release(fuse_req_t request, fuse_ino_t file, fuse_file_info* info) {
  if (Memory* memory = memory_of(file)) memory->pollers.erase(info->fh);
  close(info->fh);
  fuse_reply_err(request, 0);
}

void ObjectFiles::read(fuse_req_t request, fuse_ino_t file, size_t size, off_t offset,
                       fuse_file_info* /*info*/) {
  const Memory* memory = memory_of(file);
  if (memory == nullptr || !memory->pages) {
    fuse_reply_err(request, EINVAL);
  } else {
    reply_from_file(request, memory->pages->get(), size, offset);
  }
}

void ObjectFiles::write(fuse_req_t request, fuse_ino_t file, const char* data, size_t size,
                        off_t offset, fuse_file_info* info) {
  const Memory* memory = memory_of(file);
  if (memory == nullptr || info->writepage == 0) {
    fuse_reply_err(request, EINVAL);
  } else if (const ssize_t written = ::pwrite(memory->pages->get(), data, size, offset);
             written < 0) {
    fuse_reply_err(request, errno);
  } else {
    fuse_reply_write(request, written);
  }
}

void ObjectFiles::poll(fuse_req_t request, fuse_ino_t file, fuse_file_info* info,
                       fuse_pollhandle* poller) {
  if (poller != nullptr) fuse_pollhandle_destroy(poller);
  Memory* memory = memory_of(file);
  if (memory == nullptr) {
    fuse_reply_poll(request, POLLERR);  // What the kernel says of a map that cannot be polled.
    return;
  }
  const u64 waiting = connection_.current_poller();
  if (const auto open = open_.find(info->fh);
      open != open_.end() && waiting != 0 && open->second.poller != waiting) {
    memory->pollers[info->fh] = open->second.poller = waiting;
    saved_.put(std::to_string(info->fh), open->second);
  }
  const ObjectRef object = object_of_file(file);
  questions_.ask(request, Question::Kind::readiness, object,
                 [this, request, object](const Answer& answer) {
                   // An error would reach the client as POLLERR, so let it ask again instead.
                   fuse_reply_poll(request, answer.poll_events);
                   if (answer.error != 0) wake_pollers(object);
                 });
}

}  // namespace xb::bpffs
