#include "bpffs/pin_files.hpp"

#include <linux/fuse.h>

#include <algorithm>

namespace xb::bpffs {
namespace {

Ownership of_caller(fuse_req_t request, mode_t mode) {
  const fuse_ctx* caller = fuse_req_ctx(request);
  return {.mode = mode & ALLPERMS, .uid = caller->uid, .gid = caller->gid};
}

void reply_status(fuse_req_t request, const Result<>& result) {
  fuse_reply_err(request, result ? 0 : result.error().code);
}

void reply_entry(fuse_req_t request, const Result<Inode*>& inode) {
  if (!inode) {
    fuse_reply_err(request, inode.error().code);
    return;
  }
  const fuse_entry_param entry = {.ino = (*inode)->status.st_ino,
                                  .attr = (*inode)->status,
                                  .attr_timeout = kCacheSeconds,
                                  .entry_timeout = kCacheSeconds};
  if (fuse_reply_entry(request, &entry) == 0) ++(*inode)->lookups;
}

void reply_attributes(fuse_req_t request, const Result<Inode*>& inode) {
  if (inode) {
    fuse_reply_attr(request, &(*inode)->status, kCacheSeconds);
  } else {
    fuse_reply_err(request, inode.error().code);
  }
}

void change_attributes(struct stat& status, const struct stat& values, int fields) {
  const auto has = [fields](int field) { return (fields & field) != 0; };
  status.st_ctim = time_now();
  if (has(FUSE_SET_ATTR_MODE)) {
    status.st_mode = (status.st_mode & S_IFMT) | (values.st_mode & ALLPERMS);
  }
  if (has(FUSE_SET_ATTR_UID)) status.st_uid = values.st_uid;
  if (has(FUSE_SET_ATTR_GID)) status.st_gid = values.st_gid;
  if (has(FUSE_SET_ATTR_SIZE)) status.st_size = values.st_size;
  if (has(FUSE_SET_ATTR_ATIME)) status.st_atim = values.st_atim;
  if (has(FUSE_SET_ATTR_MTIME)) status.st_mtim = values.st_mtim;
  if (has(FUSE_SET_ATTR_ATIME_NOW)) status.st_atim = status.st_ctim;
  if (has(FUSE_SET_ATTR_MTIME_NOW)) status.st_mtim = status.st_ctim;
}

}  // namespace

PinFiles::PinFiles(SavedState& saved, References& references, Questions& questions, u64 id,
                   const CreateMount& request)
    : saved_(saved),
      questions_(questions),
      row_{.id = id, .attributes = request.attributes, .root_mode = request.root.mode},
      tree_(references, request.root),
      connection_(operations(), this) {}

PinFiles::~PinFiles() { questions_.abandon(&connection_); }

Connection::Options PinFiles::options() const {
  return {.root_mode = row_.root_mode,
          .attributes = row_.attributes,
          .kernel_checks_permissions = true};
}

Result<> PinFiles::restore(const Row& row) {
  row_ = row;
  const std::string prefix = fmt::format("{}/", row.id);
  auto inodes = TRY(saved_.take<InodeRow>(prefix));
  auto names = TRY(saved_.take<NameRow>(prefix));
  return tree_.restore({std::move(inodes), std::move(names)}, row.last_inode);
}

Result<Fd> PinFiles::mount() {
  Fd mounted = TRY(connection_.resume(saved_.take_fd(connection_name()), options()));
  if (mounted) return mounted;
  mounted = TRY(connection_.mount(options()));
  row_.device = connection_.device();
  TRY(commit());
  TRY(saved_.holder().hold(connection_name(), connection_.original()));
  return mounted;
}

Result<bool> PinFiles::take_over(const SharedFd& connection) {
  return connection_.take_over(connection, row_.device, options());
}

Result<std::string> PinFiles::adopt_pins_of(PinFiles& other) {
  const TreeRows rows = other.tree_.rows();
  if (std::none_of(rows.inodes.begin(), rows.inodes.end(),
                   [](const InodeRow& row) { return row.object != 0; }))
    return "";
  std::string name;
  for (u64 number = 1; name.empty() || tree_.find(Tree::kRoot, name); ++number)
    name = fmt::format("recovered-{}", number);
  TRY(tree_.graft(rows, name));
  write_changes(tree_.take_changes());
  connection_.invalidate_attributes(Tree::kRoot);
  return name;
}

void PinFiles::erase() {
  const TreeRows rows = tree_.rows();
  for (const InodeRow& row : rows.inodes) saved_.erase<InodeRow>(key_of(row.number));
  for (const NameRow& row : rows.names) saved_.erase<NameRow>(key_of(row.position));
  saved_.erase<Row>(std::to_string(row_.id));
  saved_.holder().release(connection_name());
}

void PinFiles::write_changes(const Tree::Changes& changes) {
  const auto write = [this]<typename Stored>(const std::map<u64, std::optional<Stored>>& rows) {
    for (const auto& [number, row] : rows) {
      if (row) {
        saved_.put(key_of(number), *row);
      } else {
        saved_.erase<Stored>(key_of(number));
      }
    }
  };
  write(changes.inodes);
  write(changes.names);
  row_.last_inode = tree_.last_number();
  saved_.put(std::to_string(row_.id), row_);
}

Result<> PinFiles::commit() {
  write_changes(tree_.take_changes());
  return saved_.commit();
}

// With no handlers for locks, the kernel does flock() by itself.
fuse_lowlevel_ops PinFiles::operations() {
  return {
      .lookup = Connection::handler<&PinFiles::lookup>,
      .forget = Connection::handler<&PinFiles::forget>,
      .getattr = Connection::handler<&PinFiles::getattr>,
      .setattr = Connection::handler<&PinFiles::setattr>,
      .readlink = Connection::handler<&PinFiles::readlink>,
      .mknod = Connection::handler<&PinFiles::mknod>,
      .mkdir = Connection::handler<&PinFiles::mkdir>,
      .unlink = Connection::handler<&PinFiles::remove>,
      .rmdir = Connection::handler<&PinFiles::remove>,
      .symlink = Connection::handler<&PinFiles::symlink>,
      .rename = Connection::handler<&PinFiles::rename>,
      .link = Connection::handler<&PinFiles::link>,
      .open = Connection::handler<&PinFiles::open>,
      .read = Connection::handler<&PinFiles::read>,
      .write = Connection::handler<&PinFiles::write>,
      .release = Connection::handler<&PinFiles::release>,
      .readdir = Connection::handler<&PinFiles::readdir>,
  };
}

// The kernel caches no missing names, so it finds the new one by itself.
Result<> PinFiles::pin(const Pin& request) {
  TRY(tree_.add_pin(request.directory.inode, request.name, request.ownership, request.object));
  connection_.invalidate_attributes(request.directory.inode);
  Result<> kept = commit();
  if (!kept) TRY(tree_.remove(request.directory.inode, request.name));
  return kept;
}

Result<ObjectRef> PinFiles::pinned_object(u64 inode) {
  const Inode* file = TRY(tree_.find(inode));
  if (!S_ISREG(file->status.st_mode)) return fail(EACCES);
  if (file->object == 0) return fail(ENOENT);
  return file->object;
}

void PinFiles::lookup(fuse_req_t request, fuse_ino_t directory, const char* name) {
  reply_entry(request, tree_.find(directory, name));
}

void PinFiles::forget(fuse_req_t request, fuse_ino_t inode, u64 lookups) {
  tree_.forget(inode, lookups);
  fuse_reply_none(request);
}

void PinFiles::getattr(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*info*/) {
  reply_attributes(request, tree_.find(inode));
}

void PinFiles::setattr(fuse_req_t request, fuse_ino_t inode, struct stat* values, int fields,
                       fuse_file_info* /*info*/) {
  const Result<Inode*> file = tree_.find(inode);
  if (file) {
    change_attributes((*file)->status, *values, fields);
    tree_.note_change(**file);
  }
  reply_attributes(request, committed(file));
}

void PinFiles::readlink(fuse_req_t request, fuse_ino_t inode) {
  if (const Result<Inode*> file = tree_.find(inode)) {
    fuse_reply_readlink(request, (*file)->target.c_str());
  } else {
    fuse_reply_err(request, file.error().code);
  }
}

// open(O_CREAT) ends here too. Only pinning makes files.
void PinFiles::mknod(fuse_req_t request, fuse_ino_t /*directory*/, const char* /*name*/,
                     mode_t mode, dev_t /*device*/) {
  fuse_reply_err(request, S_ISREG(mode) ? EACCES : EPERM);
}

void PinFiles::mkdir(fuse_req_t request, fuse_ino_t directory, const char* name, mode_t mode) {
  reply_entry(request, committed(tree_.add_directory(directory, name, of_caller(request, mode))));
}

void PinFiles::remove(fuse_req_t request, fuse_ino_t directory, const char* name) {
  reply_status(request, committed(tree_.remove(directory, name)));
}

void PinFiles::symlink(fuse_req_t request, const char* target, fuse_ino_t directory,
                       const char* name) {
  reply_entry(request,
              committed(tree_.add_symlink(directory, name, of_caller(request, 0), target)));
}

void PinFiles::rename(fuse_req_t request, fuse_ino_t directory, const char* name,
                      fuse_ino_t new_directory, const char* new_name, unsigned flags) {
  reply_status(request, committed(tree_.rename(directory, name, new_directory, new_name, flags)));
}

void PinFiles::link(fuse_req_t request, fuse_ino_t inode, fuse_ino_t directory, const char* name) {
  reply_entry(request, committed(tree_.link(inode, directory, name)));
}

void PinFiles::with_text(fuse_req_t request, fuse_ino_t inode,
                         std::function<void(const SharedFd&)> use) {
  const Result<ObjectRef> object = pinned_object(inode);
  if (!object) {
    fuse_reply_err(request, object.error().code);
    return;
  }
  questions_.ask(request, Question::Kind::text, *object,
                 [this, request, use = std::move(use)](const Answer& answer) {
                   if (!answer.text) {
                     fuse_reply_err(request, answer.error != 0 ? answer.error : EIO);
                   } else if (texts_.size() >= kMaxOpenPins) {
                     fuse_reply_err(request, ENFILE);
                   } else {
                     use(answer.text);
                   }
                 });
}

void PinFiles::open(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*info*/) {
  with_text(request, inode, [this, request](const SharedFd& text) {
    const u64 handle = new_file_handle();
    if (reply_open(request, handle, FOPEN_DIRECT_IO)) texts_.emplace(handle, text);
  });
}

void PinFiles::read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                    fuse_file_info* info) {
  const auto reply = [this, request, size, offset, handle = info->fh](const SharedFd& text) {
    texts_[handle] = text;
    reply_from_file(request, text->get(), size, offset);
  };
  if (const auto text = texts_.find(info->fh); text != texts_.end()) return reply(text->second);
  with_text(request, inode, reply);  // It was opened under our predecessor.
}

void PinFiles::write(fuse_req_t request, fuse_ino_t /*inode*/, const char* /*data*/,
                     size_t /*size*/, off_t /*offset*/, fuse_file_info* /*info*/) {
  fuse_reply_err(request, EINVAL);
}

void PinFiles::readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                       fuse_file_info* /*info*/) {
  const Result<Inode*> directory = tree_.find(inode);
  if (!directory) {
    fuse_reply_err(request, directory.error().code);
    return;
  }
  std::string reply(size, '\0');
  size_t used = 0;
  const auto add = [&](u64 position, const char* name, const struct stat& status) {
    const size_t length = fuse_add_direntry(request, reply.data() + used, size - used, name,
                                            &status, static_cast<off_t>(position + 1));
    if (length > size - used) return false;
    used += length;
    return true;
  };

  if (offset < 1) add(0, ".", (*directory)->status);
  if (offset < 2) add(1, "..", tree_.find((*directory)->parent).value_or(*directory)->status);
  const auto& entries = (*directory)->entries;
  for (auto next = entries.lower_bound(offset); next != entries.end(); ++next) {
    const auto& [position, entry] = *next;
    if (!add(position, entry.name.c_str(), (*tree_.find(entry.inode))->status)) break;
  }
  fuse_reply_buf(request, reply.data(), used);
}

void PinFiles::release(fuse_req_t request, fuse_ino_t /*inode*/, fuse_file_info* info) {
  texts_.erase(info->fh);
  fuse_reply_err(request, 0);
}

}  // namespace xb::bpffs
