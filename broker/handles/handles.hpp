#pragma once

#include <unordered_map>

#include "broker/client/client.hpp"
#include "broker/handles/kernel_files.hpp"
#include "broker/handles/memory_files.hpp"
#include "broker/handles/timer_callbacks.hpp"
#include "broker/peers/dataplane_link.hpp"
#include "broker/streams/ring_buffers.hpp"

namespace xb::broker {

struct ObjectFile {
  std::shared_ptr<Object> object;
  Access access = Access::none;
  bool is_the_kernels = false;  // The file, whoever's the object is.
};

// The references that clients hold: fds, mappings and pins. Each keeps its object alive.
class Handles {
 public:
  Handles(Vault& vault, Registry& registry, BpffsLink& bpffs, const DataplaneLink& dataplane,
          RingBuffers& rings)
      : registry_(registry),
        bpffs_(bpffs),
        dataplane_(dataplane),
        rings_(rings),
        kernel_files_(vault) {}

  // Holds what clients held under the predecessor. Every object is restored by then. The first
  // broker must call it too.
  Result<> restore();
  [[noreturn]] void settle_forever();

  // Programs may still hold the object.
  Event<const Object&> last_user_reference_gone;
  // It is about to get an fd or a pin. A listener that cannot keep it alive says so.
  Event<const Object&, Result<>&> referencing;
  // A listener that lets go of objects sets the flag, and is asked again once they are reaped.
  Event<bool&> settling;

  // A new file for the object, to give to a client.
  Result<Fd> open(const std::shared_ptr<Object>& object, Access access);
  // The same, but a file of the kernel's for the map's half.
  Result<Fd> open_half(const std::shared_ptr<Map>& map, Access access);
  // EBADF if the client has no such fd, EINVAL if it is not an object of ours.
  Result<ObjectFile> resolve(const Client& client, int fd) const;
  // The same for a link in some process's fd directory in procfs.
  Result<ObjectFile> resolve_link(int directory, const std::string& link) const;

  // The same, with EINVAL for an object of another kind and EPERM for an fd without `needed`.
  Result<std::shared_ptr<Object>> resolve_kind(const Client& client, int fd, ObjectKind kind,
                                               Access needed) const;
  template <typename T>
  Result<std::shared_ptr<T>> resolve_as(const Client& client, int fd,
                                        Access needed = Access::none) const {
    return std::static_pointer_cast<T>(TRY(resolve_kind(client, fd, T::kKind, needed)));
  }

  // These check no permission. They fail with EPERM and EACCES outside our bpffs mounts.
  Result<> pin(const std::shared_ptr<Object>& object, const bpffs::Location& directory,
               const std::string& name, const bpffs::Ownership& ownership);
  Result<std::shared_ptr<Object>> find_pinned(const bpffs::Location& file) const;

  // Returns once every close and unlink so far has taken effect and its objects are reaped. Call it
  // before an answer that depends on what is alive, with no lock held.
  void settle() { settle(Closes::all); }
  // What `find` gives after settle(), and quicker for an object that bpffs holds.
  std::shared_ptr<Object> find_settled(const std::function<std::shared_ptr<Object>()>& find);

  // Whether any process could write to the map through a mapping.
  bool has_writable_mapping(const Map& map) const;
  void note_writable_mapping(const Map& map);

  [[nodiscard]] const BpffsLink& bpffs() const { return bpffs_; }
  void hold_for_timers(const std::shared_ptr<Program>& program) { timer_callbacks_.hold(program); }

 private:
  struct Held {
    std::shared_ptr<Object> object;
    bool by_bpffs = false;
    bool by_memory_files = false;
    bool by_kernel_files = false;
    bool was_mapped_writable = false;
    u8 opened_views = 0;  // A bit for each.
  };

  // Nothing reports the close of a kernel's file, and finding those costs time for each open one.
  enum class Closes { reported, all };

  void settle(Closes closes);
  Result<> inherit_bpffs_references();
  Result<> inherit_maps();
  [[nodiscard]] std::shared_ptr<Object> find_held(bpffs::ObjectRef object) const;
  [[nodiscard]] std::vector<std::shared_ptr<Map>> held_maps_with_timers() const;
  // The caller holds `changing_`, and changes `held_` only through these.
  template <typename Change>
  void hold(const std::shared_ptr<Object>& object, Change change);
  void let_go(bpffs::ObjectRef object, bool Held::*holder);
  Result<Fd> open_in_bpffs(const std::shared_ptr<Object>& object, Access access);
  Result<> tell_of_reference(const Object& object);
  void tell_of_last_reference(Object& object);

  Registry& registry_;
  BpffsLink& bpffs_;
  const DataplaneLink& dataplane_;
  RingBuffers& rings_;
  MemoryFiles memory_files_;
  KernelFiles kernel_files_;
  TimerCallbacks timer_callbacks_;
  // Keeps a new reference from coming between the news that the last has gone and its effect.
  Mutex changing_{Rank::handles};
  mutable Mutex mutex_{Rank::table};
  std::unordered_map<bpffs::ObjectRef, Held> held_;
};

}  // namespace xb::broker
