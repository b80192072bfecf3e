#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

#include "broker/maps/storage.hpp"
#include "broker/objects/object.hpp"
#include "broker/verify/verifier.hpp"
#include "protocol/objects.hpp"

namespace xb::broker {

class Btf;
class ElementReferences;
class Program;
struct InterfaceRef;
struct MapType;

// What a client defined: a map, or the template for the maps inside one.
struct MapDefinition {
  std::string name;
  runtime::MapShape shape;
  u32 btf_id = 0;
  u32 btf_key_type_id = 0;
  u32 btf_value_type_id = 0;
  u32 btf_vmlinux_value_type_id = 0;
  std::string why_unsupported;
  XB_WIRE_FIELDS(name, shape, btf_id, btf_key_type_id, btf_value_type_id, btf_vmlinux_value_type_id,
                 why_unsupported)
};

// The kind of program that a map of programs belongs to.
struct MapOwner {
  u32 type = 0;  // 0 while there is none.
  u32 expected_attach_type = 0;
  bool has_frags = false;
};

// A map, as the vault keeps it.
struct MapRecord {
  u32 id = 0;
  MapDefinition definition;
  std::optional<MapDefinition> inner;
  SharedFd memory;
  u64 seed = 0;
  bool frozen = false;
  SharedFd constant_contents;
  MapOwner owner;
  XB_WIRE_FIELDS(id, definition, inner, memory, seed, frozen, constant_contents, owner)
};

class Map : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::map;

  // The definitions are valid, and the caller holds their BTF.
  static Result<std::shared_ptr<Map>> create(Broker& broker, MapDefinition definition,
                                             std::optional<MapDefinition> inner);
  // The predecessor's maps. BTF is restored by then.
  static Result<std::vector<std::shared_ptr<Map>>> restore_all(Broker& broker);
  // Holds the maps, programs and ports that its elements name, once those are restored too.
  Result<> restore_references();

  Map(Broker& broker, ObjectId id, MapRecord record, MapStorage storage);
  ~Map() override;

  [[nodiscard]] const MapDefinition& definition() const { return record_.definition; }
  [[nodiscard]] const std::optional<MapDefinition>& inner() const { return record_.inner; }
  [[nodiscard]] const MapType& type() const { return type_; }
  [[nodiscard]] const std::string& name() const { return definition().name; }
  [[nodiscard]] const runtime::Map& view() const { return storage_.view(); }
  [[nodiscard]] const runtime::MapShape& shape() const { return view().shape; }
  [[nodiscard]] const SharedFd& memory() const { return storage_.memory(); }
  [[nodiscard]] const MapStorage& storage() const { return storage_; }
  // As clients read them back.
  [[nodiscard]] u32 reported_flags() const;
  [[nodiscard]] bool has_special_fields() const;
  // Empty unless neither clients nor programs can use its elements, or those of its inner maps.
  [[nodiscard]] const std::string& why_unsupported() const;
  // Null unless its elements hold maps, programs or interfaces.
  [[nodiscard]] ElementReferences* references() const { return references_.get(); }

  [[nodiscard]] bool is_frozen() const { return frozen_; }
  // EBUSY while a client writes to it, or could through a mapping.
  Result<> freeze();
  // EPERM if it is frozen. It cannot become so while the result is held.
  Result<std::shared_lock<std::shared_mutex>> begin_writing();

  // A client has updated this many elements.
  void count_updates(u64 count);

  // All that a verdict on a program may rest on.
  [[nodiscard]] MapDescription describe() const;

  // A map of programs belongs to the first kind of program that uses or enters it. EINVAL if
  // `program` is of another type, or differs in frags or, for a program array, in attach type.
  Result<> admit(const Program& program);  // One that uses it. Other maps admit any.
  Result<> admit_element(const Program& program);

  // What `cat` of its pin prints; EIO if the kernel would not print it.
  [[nodiscard]] Result<std::string> print() const;

  [[nodiscard]] std::string fdinfo() const override;
  void on_last_user_reference() override;

 private:
  Result<> change_record(MapRecord changed);

  mutable std::mutex mutex_;  // For the record from `frozen` on, and `constant_contents_`.
  MapRecord record_;
  const MapType& type_;
  MapStorage storage_;
  std::shared_ptr<Btf> btf_;
  std::shared_ptr<Btf> inner_btf_;
  std::unique_ptr<ElementReferences> references_;
  std::shared_mutex writing_;
  std::atomic<bool> frozen_;
  std::atomic<u64> updates_ = 0;
  std::shared_ptr<const Bytes> constant_contents_;
};

MapDescription describe_definition(const MapDefinition& definition, const Btf* btf);

// Takes an interface that has gone out of every devmap, as the kernel does.
void forget_in_devmaps(Broker& broker, const InterfaceRef& interface);

}  // namespace xb::broker
