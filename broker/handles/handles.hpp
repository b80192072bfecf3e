#pragma once

#include "base/channel.hpp"
#include "broker/client/client.hpp"
#include "broker/objects/object.hpp"

namespace xb::broker {

class Map;

struct ObjectFile {
  std::shared_ptr<Object> object;
  Access access = Access::none;
};

// The references that clients hold: fds, mappings and pins. Each keeps its object alive.
class Handles {
 public:
  Handles(Broker& broker, Channel bpffs);

  // Holds what clients held under the predecessor. Every object is restored by then.
  Result<> restore();

  // A new file for the object, to give to a client.
  Result<Fd> open(const std::shared_ptr<Object>& object, Access access);
  // EBADF if the client has no such fd, EINVAL if it is not an object of ours.
  Result<ObjectFile> resolve(const Client& client, int fd) const;

  // The same, with EINVAL for an object of another kind and EPERM for an fd without `needed`.
  template <typename T>
  Result<std::shared_ptr<T>> resolve_as(const Client& client, int fd,
                                        Access needed = Access::none) const {
    ObjectFile file = TRY(resolve(client, fd));
    if (file.object->kind() != T::kKind) return fail(EINVAL);
    if ((static_cast<u8>(needed) & ~static_cast<u8>(file.access)) != 0) return fail(EPERM);
    return std::static_pointer_cast<T>(std::move(file.object));
  }

  // Returns once every close and unlink so far has taken effect and its objects are reaped. Call it
  // before an answer that depends on what is alive, with no lock held.
  void settle();

  // Whether any process could write to the map through a mapping.
  bool has_writable_mapping(const Map& map) const;

  // A detached mount of the default bpffs, for `run` to move to /sys/fs/bpf.
  Result<Fd> clone_default_mount();
};

}  // namespace xb::broker
