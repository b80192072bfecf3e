#include "bpffs/object_files.hpp"

#include <linux/fuse.h>
#include <poll.h>

#include <charconv>
#include <csignal>

#include "base/shared_memory.hpp"

namespace xb::bpffs {

ObjectFiles::ObjectFiles(References& references, Questions& questions)
    : references_(references), questions_(questions), connection_(operations(), this) {}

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

Result<bool> ObjectFiles::back_with_memory(ObjectRef object, const Fd& memory) {
  if (const auto known = memories_.find(object); known != memories_.end()) {
    return known->second.backing_id > 0;
  }
  struct stat status {};
  TRY(checked(::fstat(memory.get(), &status), "fstat"));
  Memory added = {.size = static_cast<u64>(status.st_size),
                  .backing_id = connection_.add_backing(memory.get()).value_or(0)};
  const bool passes_through = added.backing_id > 0;
  if (!passes_through) added.pages = TRY(create_shared_memory("bpffs-pages", added.size));
  memories_.emplace(object, std::move(added));
  return passes_through;
}

void ObjectFiles::drop_memory(ObjectRef object) {
  const auto node = memories_.extract(object);
  if (node && node.mapped().backing_id > 0) connection_.remove_backing(node.mapped().backing_id);
}

void ObjectFiles::wake_pollers(ObjectRef object) {
  const auto memory = memories_.find(object);
  if (memory == memories_.end()) return;
  for (const auto& [handle, poller] : memory->second.pollers) {
    fuse_lowlevel_notify_poll(poller.get());
  }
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
  const u64 handle = (info->flags & kOpenUncounted) != 0 ? kUncountedHandle : ++last_handle_;
  const Memory* memory = memory_of(file);
  // Direct I/O brings read() and write() here, to be refused. Only mmap() passes through.
  const u32 flags = memory != nullptr && memory->pages ? FOPEN_KEEP_CACHE : FOPEN_DIRECT_IO;
  const bool opened =
      reply_open(request, handle, flags, memory != nullptr ? memory->backing_id : 0);
  if (opened && handle != kUncountedHandle) references_.add(object_of_file(file));
}

void ObjectFiles::release(fuse_req_t request, fuse_ino_t file, fuse_file_info* info) {
  if (Memory* memory = memory_of(file)) memory->pollers.erase(info->fh);
  if (info->fh != kUncountedHandle) references_.remove(object_of_file(file));
  fuse_reply_err(request, 0);
}

void ObjectFiles::read(fuse_req_t request, fuse_ino_t file, size_t size, off_t offset,
                       fuse_file_info* /*info*/) {
  const Memory* memory = memory_of(file);
  if (memory == nullptr || !memory->pages) {
    fuse_reply_err(request, EINVAL);
  } else {
    reply_from_file(request, memory->pages.get(), size, offset);
  }
}

void ObjectFiles::write(fuse_req_t request, fuse_ino_t file, const char* data, size_t size,
                        off_t offset, fuse_file_info* info) {
  const Memory* memory = memory_of(file);
  if (memory == nullptr || info->writepage == 0) {
    fuse_reply_err(request, EINVAL);
  } else if (const ssize_t written = ::pwrite(memory->pages.get(), data, size, offset);
             written < 0) {
    fuse_reply_err(request, errno);
  } else {
    fuse_reply_write(request, written);
  }
}

void ObjectFiles::poll(fuse_req_t request, fuse_ino_t file, fuse_file_info* info,
                       fuse_pollhandle* poller) {
  std::unique_ptr<fuse_pollhandle, DestroyPoller> waiting(poller);
  Memory* memory = memory_of(file);
  if (memory == nullptr) {
    fuse_reply_poll(request, POLLERR);  // What the kernel says of a map that cannot be polled.
    return;
  }
  if (waiting) memory->pollers[info->fh] = std::move(waiting);
  const ObjectRef object = object_of_file(file);
  questions_.ask(request, Question::Kind::readiness, object,
                 [this, request, object](const Answer& answer) {
                   // An error would reach the client as POLLERR, so let it ask again instead.
                   fuse_reply_poll(request, answer.poll_events);
                   if (answer.error == EINTR) wake_pollers(object);
                 });
}

}  // namespace xb::bpffs
