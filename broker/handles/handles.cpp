#include "broker/handles/handles.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <array>

#include "base/log.hpp"

namespace xb::broker {
namespace {

constexpr u8 kEveryView = (1 << bpffs::kViews) - 1;
// Nothing tells of the close of a file of the kernel's.
constexpr int kLongestPatienceMs = 1000;

bool is_mmapable_array(const Object& object) {
  return object.kind() == Map::kKind && object.as<Map>()->is_mappable_array() &&
         !object.has_kernel_id();
}

bool is_ring_buffer(const Object& object) {
  return object.kind() == Map::kKind && object.as<Map>()->type().is_ring_buffer();
}

int open_flags_for(Access access) {
  if (access == Access::read_write) return O_RDWR;
  return access == Access::write ? O_WRONLY : O_RDONLY;
}

// The permission bits of an fd's link in procfs tell how the file was opened.
Result<Access> access_of_link(int directory, const std::string& link) {
  struct stat status {};
  if (::fstatat(directory, link.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return fail(EBADF);
  return static_cast<Access>(((status.st_mode & S_IRUSR) != 0 ? u8(Access::read) : 0) |
                             ((status.st_mode & S_IWUSR) != 0 ? u8(Access::write) : 0));
}

}  // namespace

template <typename Change>
void Handles::hold(const std::shared_ptr<Object>& object, Change change) {
  const std::lock_guard lock(mutex_);
  Held& held = held_[reference_to(*object)];
  held.object = object;
  change(held);
}

void Handles::let_go(bpffs::ObjectRef object, bool Held::*holder) {
  std::unique_lock lock(mutex_);
  const auto found = held_.find(object);
  if (found == held_.end()) return;
  found->second.*holder = false;
  const Held& held = found->second;
  if (held.by_bpffs || held.by_memory_files || held.by_kernel_files) return;
  const Held last = std::move(held_.extract(found).mapped());
  lock.unlock();

  if (is_ring_buffer(*last.object)) rings_.close(last.object->id());
  for (u64 view = 0; view < bpffs::kViews; ++view) {
    if ((last.opened_views >> view & 1) != 0) bpffs_.forget_view(object, view);
  }
  tell_of_last_reference(*last.object);
}

Result<> Handles::tell_of_reference(const Object& object) {
  Result<> outcome;
  referencing(object, outcome);
  return outcome;
}

void Handles::tell_of_last_reference(Object& object) {
  object.on_last_user_reference();
  last_user_reference_gone(object);
}

Result<> Handles::restore() {
  const std::lock_guard changing(changing_);
  TRY(memory_files_.start());
  TRY(inherit_bpffs_references());
  TRY(inherit_maps());
  for (const auto& program : registry_.all<Program>()) hold_for_timers(program);
  return {};
}

Result<> Handles::inherit_bpffs_references() {
  for (const bpffs::ObjectRef reference : TRY(bpffs_.greet())) {
    const auto object = registry_.find(kind_of(reference), id_of(reference));
    if (!object) continue;
    hold(object, [](Held& held) {
      held.by_bpffs = true;
      held.opened_views = kEveryView;
    });
    if (is_ring_buffer(*object)) {
      TRY(rings_.open(std::static_pointer_cast<Map>(object)));
    }
  }
  return {};
}

Result<> Handles::inherit_maps() {
  for (const u32 id : TRY(kernel_files_.restore())) {
    if (const auto map = registry_.find<Map>(id))
      hold(map, [](Held& held) { held.by_kernel_files = held.was_mapped_writable = true; });
  }
  for (const std::shared_ptr<Map>& map : registry_.all<Map>()) {
    if (is_mmapable_array(*map) && TRY(memory_files_.inherit(reference_to(*map), map->memory()))) {
      hold(map, [](Held& held) { held.by_memory_files = held.was_mapped_writable = true; });
    }
    // The last reference may have gone while there was no broker.
    if (!find_held(reference_to(*map))) tell_of_last_reference(*map);
  }
  return {};
}

Result<Fd> Handles::open(const std::shared_ptr<Object>& object, Access access) {
  if (object->kind() == Map::kKind && object->has_kernel_id())
    return open_half(std::static_pointer_cast<Map>(object), access);
  TRY(tell_of_reference(*object));
  const std::lock_guard changing(changing_);
  if (!is_mmapable_array(*object)) return open_in_bpffs(object, access);
  std::unique_lock lock(mutex_);
  Fd file = TRY(memory_files_.open(reference_to(*object), object->as<Map>()->memory(),
                                   open_flags_for(access)));
  lock.unlock();
  hold(object, [](Held& held) { held.by_memory_files = true; });
  return file;
}

Result<Fd> Handles::open_half(const std::shared_ptr<Map>& map, Access access) {
  const std::lock_guard changing(changing_);
  TRY(map->hold_half());
  const u32 half = map->half().id;
  std::unique_lock lock(mutex_);
  Fd file = TRY(kernel_files_.open(map->id(), half, access));
  lock.unlock();
  hold(map, [](Held& held) { held.by_kernel_files = true; });
  return file;
}

Result<Fd> Handles::open_in_bpffs(const std::shared_ptr<Object>& object, Access access) {
  const bool is_ring = is_ring_buffer(*object);
  if (is_ring) TRY(rings_.open(std::static_pointer_cast<Map>(object)));
  const u64 view = is_ring ? kSharedView : static_cast<u64>(access);
  Result<Fd> file = bpffs_.open_view(reference_to(*object), view, open_flags_for(access));
  if (file) {
    hold(object, [view](Held& held) {
      held.by_bpffs = true;
      held.opened_views |= 1 << view;
    });
  } else if (is_ring && !find_held(reference_to(*object))) {
    rings_.close(object->id());
  }
  return file;
}

Result<ObjectFile> Handles::resolve(const Client& client, int fd) const {
  if (fd < 0) return fail(EBADF);
  // Calls tend to come from one thread. Its directory stays its own even if its id is reused, and
  // is empty once it has ended, so whatever is found there needs no further check.
  thread_local pid_t last_thread = 0;
  thread_local Fd last_fds;
  const std::string link = std::to_string(fd);
  if (client.thread() == last_thread) {
    if (Result<ObjectFile> file = resolve_link(last_fds.get(), link)) return file;
  }
  Result<Fd> fds = client.open_proc("fd", O_PATH | O_DIRECTORY);
  if (!fds) return fail(EBADF);
  last_thread = client.thread();
  last_fds = std::move(*fds);
  return resolve_link(last_fds.get(), link);
}

Result<std::shared_ptr<Object>> Handles::resolve_kind(const Client& client, int fd, ObjectKind kind,
                                                      Access needed) const {
  ObjectFile file = TRY(resolve(client, fd));
  if (file.object->kind() != kind) return fail(EINVAL);
  if ((static_cast<u8>(needed) & ~static_cast<u8>(file.access)) != 0) return fail(EPERM);
  return std::move(file.object);
}

Result<ObjectFile> Handles::resolve_link(int directory, const std::string& link) const {
  const Result<bpffs::Location> location = locate(directory, link);
  if (!location) return fail(location.error().code == ENOENT ? EBADF : EINVAL);
  ObjectFile file;
  if (location->device == bpffs_.object_files_device()) {
    file.object = find_held(bpffs::object_of_file(location->inode));
    file.access = static_cast<Access>(bpffs::view_of_file(location->inode));
  } else if (location->device == kernel_files_.device()) {
    ObjectKey key = TRY(KernelFiles::identify(directory, link));
    if (const std::lock_guard lock(mutex_); key.first == Map::kKind)
      key.second = kernel_files_.map_with_half(key.second);
    file = {.object = registry_.find(key.first, key.second), .is_the_kernels = true};
  } else {
    const std::lock_guard lock(mutex_);
    const auto array = held_.find(memory_files_.find(*location));
    if (array != held_.end()) file.object = array->second.object;
  }
  if (!file.object) return fail(EINVAL);
  if (file.access == Access::none) file.access = TRY(access_of_link(directory, link));
  return file;
}

std::shared_ptr<Object> Handles::find_held(bpffs::ObjectRef object) const {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find(object);
  return found == held_.end() ? nullptr : found->second.object;
}

Result<> Handles::pin(const std::shared_ptr<Object>& object, const bpffs::Location& directory,
                      const std::string& name, const bpffs::Ownership& ownership) {
  TRY(tell_of_reference(*object));
  const std::lock_guard changing(changing_);
  TRY(bpffs_.call(bpffs::Pin{directory, name, ownership, reference_to(*object)}));
  hold(object, [](Held& held) { held.by_bpffs = true; });
  return {};
}

Result<std::shared_ptr<Object>> Handles::find_pinned(const bpffs::Location& file) const {
  const bpffs::ObjectRef reference = TRY(bpffs_.call<bpffs::ObjectRef>(bpffs::FindPin{file}));
  std::shared_ptr<Object> object = registry_.find(kind_of(reference), id_of(reference));
  if (!object) return fail(ENOENT);
  return object;
}

std::shared_ptr<Object> Handles::find_settled(
    const std::function<std::shared_ptr<Object>()>& find) {
  settle(Closes::reported);
  {
    std::shared_ptr<Object> found = find();
    if (!found) return nullptr;
    const std::lock_guard lock(mutex_);
    const auto held = held_.find(reference_to(*found));
    if (held != held_.end() && held->second.by_bpffs) return found;
  }
  settle();
  return find();
}

void Handles::settle(Closes closes) {
  require_no_lock();
  {
    const std::lock_guard changing(changing_);
    const auto released = bpffs_.call<std::vector<bpffs::ObjectRef>>(bpffs::TakeReleased{});
    if (released) {
      for (const bpffs::ObjectRef object : *released) let_go(object, &Held::by_bpffs);
    } else {
      log::error("cannot learn which objects were closed: {}", released.error().text());
    }
    std::unique_lock lock(mutex_);
    const auto arrays = memory_files_.take_released();
    const auto halves = closes == Closes::all ? kernel_files_.take_released() : std::vector<u32>();
    lock.unlock();
    for (const bpffs::ObjectRef object : arrays) let_go(object, &Held::by_memory_files);
    for (const u32 id : halves) let_go(reference_to(Map::kKind, id), &Held::by_kernel_files);
  }
  for (bool has_let_go = true; has_let_go;) {
    registry_.reap();
    has_let_go = timer_callbacks_.release_unused([this] { return held_maps_with_timers(); });
    settling(has_let_go);
  }
}

// A map's timers end with its last fd or pin.
std::vector<std::shared_ptr<Map>> Handles::held_maps_with_timers() const {
  std::vector<std::shared_ptr<Map>> maps = registry_.all<Map>();
  std::erase_if(maps, [this](const std::shared_ptr<Map>& map) {
    return map->shape().timer_offset == runtime::kNoField || !find_held(reference_to(*map));
  });
  return maps;
}

void Handles::settle_forever() {
  const int has_released = bpffs_.welcome().has_released->get();
  for (std::chrono::steady_clock::time_point next_search;;) {
    eventfd_t ignored = 0;
    ::eventfd_read(has_released, &ignored);
    const auto now = std::chrono::steady_clock::now();
    settle(now >= next_search ? Closes::all : Closes::reported);
    if (now >= next_search) next_search = now + std::chrono::milliseconds(kLongestPatienceMs / 10);
    std::array<pollfd, 2> sources = {{{has_released, POLLIN}, {memory_files_.events(), POLLIN}}};
    std::unique_lock lock(mutex_);
    const int patience_ms = memory_files_.patience_ms();
    lock.unlock();
    ::poll(sources.data(), sources.size(), patience_ms < 0 ? kLongestPatienceMs : patience_ms);
  }
}

bool Handles::has_writable_mapping(const Map& map) const {
  {
    const std::lock_guard lock(mutex_);
    const auto found = held_.find(reference_to(map));
    if (found == held_.end() || !found->second.was_mapped_writable) return false;
  }
  if (map.has_kernel_id())
    return is_kernel_array_mapped_writable(map.storage().bytes(), dataplane_.own_processes());
  const Result<bpffs::Location> memory = locate(map.memory()->get());
  return !memory || is_mapped_writable(*memory, dataplane_.own_processes());
}

void Handles::note_writable_mapping(const Map& map) {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find(reference_to(map));
  if (found != held_.end()) found->second.was_mapped_writable = true;
}

}  // namespace xb::broker
