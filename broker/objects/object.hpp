#pragma once

#include "broker/common/locks.hpp"
#include "broker/state/vault.hpp"

namespace xb::broker {

class Registry;

enum class ObjectKind : u32 { map, program, btf, link, stats, kernel_pin };
constexpr u32 kObjectKinds = 6;

// An object that is made in the kernel has the kernel's id. Ours lie above any that it will reach.
constexpr u32 kFirstOwnId = 1'000'000'001;

using ObjectKey = std::pair<ObjectKind, u32>;

// What an fd lets its holder do.
enum class Access : u8 { none = 0, read = 1, write = 2, read_write = 3 };

// What the registry gives an object that it makes.
struct Identity {
  Registry& registry;
  Vault& vault;
  ObjectKey key;
  RecordType record_type;
};

// A map, program, BTF blob or link. Whatever holds one in the kernel holds a shared_ptr here.
// Destructors run in Registry::reap(), so a reference may be dropped anywhere.
//
// A subclass has a `kKind` and a `Record` with an `id`, is constructed from an Identity and that
// record, and gives it back from `record()`.
class Object {
 public:
  explicit Object(const Identity& identity) : identity_(identity) {}
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  // Forgets the record, and frees the id.
  virtual ~Object();

  [[nodiscard]] ObjectKey key() const { return identity_.key; }
  [[nodiscard]] ObjectKind kind() const { return key().first; }
  [[nodiscard]] u32 id() const { return key().second; }
  [[nodiscard]] bool has_kernel_id() const { return id() < kFirstOwnId; }
  // Null if it is of another kind.
  template <typename T>
  [[nodiscard]] const T* as() const {
    return kind() == T::kKind ? static_cast<const T*>(this) : nullptr;
  }

  // Takes hold of what its record names, before any use. ESTALE if that has gone.
  virtual Result<> open() { return {}; }
  // What it counts for in its tenant's quota.
  [[nodiscard]] virtual u64 charged_bytes() const { return 0; }
  // The lines that the kernel adds to /proc/PID/fdinfo.
  [[nodiscard]] virtual std::string fdinfo() const = 0;
  // Called when the last fd or pin has gone, though programs may still hold the object.
  virtual void on_last_user_reference() {}

 protected:
  [[nodiscard]] Registry& registry() const { return identity_.registry; }
  [[nodiscard]] Vault& vault() const { return identity_.vault; }

  // For the few fields of all objects that ever change.
  static inline Mutex fields_mutex_{Rank::table};

 private:
  Identity identity_;
};

}  // namespace xb::broker
