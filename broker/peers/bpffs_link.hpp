#pragma once

#include "base/channel.hpp"
#include "bpffs/locate.hpp"
#include "broker/objects/object.hpp"

namespace xb::broker {

using bpffs::locate;

// How the file system names an object.
constexpr bpffs::ObjectRef reference_to(ObjectKind kind, u32 id) {
  return (static_cast<u64>(kind) + 1) << 32 | id;
}
inline bpffs::ObjectRef reference_to(const Object& object) {
  return reference_to(object.kind(), object.id());
}
constexpr ObjectKind kind_of(bpffs::ObjectRef object) {
  return static_cast<ObjectKind>((object >> 32) - 1);
}
constexpr u32 id_of(bpffs::ObjectRef object) { return static_cast<u32>(object); }

// A file's view is its Access, so one statx() tells all about a client's fd. Files that are mapped
// must share one inode, and have this view instead.
constexpr u64 kSharedView = static_cast<u64>(Access::none);

// The broker's side of the file system. The server waits for nobody, so a lock may be held across
// any call.
class BpffsLink {
 public:
  explicit BpffsLink(Channel channel) : channel_(std::move(channel)) {}

  // Comes first. Returns the objects that have open files or pins.
  Result<std::vector<bpffs::ObjectRef>> greet();
  [[nodiscard]] const bpffs::Welcome& welcome() const { return welcome_; }
  [[nodiscard]] dev_t object_files_device() const { return object_files_device_; }

  template <typename T = Done>
  Result<T> call(const bpffs::Request& request) const {
    const std::lock_guard lock(calling_);
    return channel_.call<T>(request);
  }

  [[nodiscard]] Result<Fd> open_view(bpffs::ObjectRef object, u64 view, int flags) const;
  // Takes the file out of the kernel's caches, which would otherwise grow with every object.
  void forget_view(bpffs::ObjectRef object, u64 view) const;

  [[nodiscard]] bool is_bpffs(dev_t device) const;
  // A detached mount of the default bpffs, for `run` to move to /sys/fs/bpf.
  [[nodiscard]] Result<Fd> clone_default_mount() const;
  // A detached mount of a new, empty bpffs. Its pins go when its last mount does.
  [[nodiscard]] Result<Fd> create_mount(const bpffs::CreateMount& request) const;

 private:
  mutable Mutex calling_{Rank::channel};
  Channel channel_;
  bpffs::Welcome welcome_;
  dev_t object_files_device_ = 0;
};

}  // namespace xb::broker
