#pragma once

#include <memory>
#include <string>

#include "broker/broker.hpp"

namespace xb::broker {

enum class ObjectKind : u32 { map, program, btf, link, stats };
constexpr u32 kObjectKinds = 5;

// What an fd lets its holder do.
enum class Access : u8 { none = 0, read = 1, write = 2, read_write = 3 };

// An id that no other object of its kind can get while this lives.
class ObjectId {
 public:
  ObjectId(ObjectId&& other) noexcept
      : registry_(std::exchange(other.registry_, nullptr)), kind_(other.kind_), id_(other.id_) {}
  ~ObjectId();

 private:
  friend class Object;
  friend class Registry;
  ObjectId(Registry& registry, ObjectKind kind, u32 id)
      : registry_(&registry), kind_(kind), id_(id) {}

  Registry* registry_;
  ObjectKind kind_;
  u32 id_;
};

// A map, program, BTF blob or link. Whatever holds one in the kernel holds a shared_ptr here.
// Destructors run in Registry::reap() with no other lock held, so a reference may be dropped
// anywhere. Each subclass has a `kKind`.
class Object : public std::enable_shared_from_this<Object> {
 public:
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  // Forgets the record, and withdraws the object from the dataplane.
  virtual ~Object();

  [[nodiscard]] ObjectKind kind() const { return id_.kind_; }
  [[nodiscard]] u32 id() const { return id_.id_; }

  // The lines that the kernel adds to /proc/PID/fdinfo.
  [[nodiscard]] virtual std::string fdinfo() const = 0;
  // Called when the last fd or pin has gone, though programs may still hold the object.
  virtual void on_last_user_reference() {}

 protected:
  Object(Broker& broker, ObjectId id) : broker_(broker), id_(std::move(id)) {}
  // Where the object keeps itself in the vault: its kind's prefix and its id.
  [[nodiscard]] std::string record_key() const;

  Broker& broker_;

 private:
  ObjectId id_;
};

// "map/", "program/" and so on.
std::string record_prefix(ObjectKind kind);

}  // namespace xb::broker
