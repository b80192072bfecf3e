#pragma once

#include <atomic>
#include <shared_mutex>

#include "broker/maps/description.hpp"
#include "broker/maps/references.hpp"
#include "broker/maps/storage.hpp"
#include "protocol/objects.hpp"

namespace xb::broker {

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

// What programs must share to enter or use the same map of programs.
struct ProgramKind {
  u32 type = 0;  // That which it runs as; 0 for no program.
  u32 expected_attach_type = 0;
  bool has_frags = false;
  bool is_extension = false;
  XB_WIRE_FIELDS(type, expected_attach_type, has_frags, is_extension)
};

class Map : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::map;

  // How it is shared with the kernel's programs. Only Sharing changes that, and never back.
  enum class Way : u8 { unshared, one_memory, mirrored, moved, one_reader };

  // The kernel's map that its programs use for this one.
  struct Half {
    SharedFd file;  // Null while we leave it to the kernel's own references.
    u32 id = 0;     // 0 if there is none.
    Way way = Way::unshared;
    bool writes_inner_maps = false;  // A kernel program does.
    XB_WIRE_FIELDS(file, id, way, writes_inner_maps)
  };

  // The definitions are valid, and whoever creates the map holds their BTF.
  struct Record {
    static constexpr RecordType kType{"map", 1};
    u32 id = 0;
    MapDefinition definition;
    std::optional<MapDefinition> inner;
    MapStorage::Memory memory;
    bool frozen = false;
    SharedFd constant_contents;
    ProgramKind owner;
    Half half;
    XB_WIRE_FIELDS(id, definition, inner, memory, frozen, constant_contents, owner, half)
  };

  Map(const Identity& identity, Record record, const std::function<const MapType*(u32)>& find_type);
  Result<> open() override;

  [[nodiscard]] Record record() const;
  [[nodiscard]] const MapDefinition& definition() const { return record_.definition; }
  [[nodiscard]] const std::optional<MapDefinition>& inner() const { return record_.inner; }
  [[nodiscard]] const MapType& type() const { return *type_; }
  [[nodiscard]] const MapType* inner_type() const { return inner_type_; }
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
  [[nodiscard]] bool is_mappable_array() const {
    return type().is_one_block && (shape().flags & BPF_F_MMAPABLE) != 0;
  }
  // Null unless its elements hold maps, programs or interfaces.
  [[nodiscard]] ElementReferences* references() const { return references_.get(); }

  [[nodiscard]] bool is_frozen() const { return frozen_; }
  // EBUSY while a client writes to it, or could through a mapping.
  Result<> freeze(const std::function<bool()>& is_mapped_writable);
  // EPERM if it is frozen. It cannot become so while the result is held.
  Result<std::shared_lock<std::shared_mutex>> begin_writing();

  // EBUSY if some client's write does not end soon.
  Result<std::unique_lock<std::shared_mutex>> exclude_writers();

  [[nodiscard]] Half half() const;
  [[nodiscard]] bool has_half() const { return half().id != 0; }
  [[nodiscard]] Way way() const { return way_; }
  Result<> set_half(Half half);
  // For one_memory it moves the contents, so exclude writers.
  Result<> set_way(Way way, bool writes_inner_maps = false);
  Result<SharedFd> hold_half();

  // A client has updated this many elements.
  void count_updates(u64 count);

  [[nodiscard]] MapDescription describe() const;

  // A map of programs belongs to the first kind of program that uses or enters it. EINVAL if
  // `program` is of another type, or differs in frags or, for a program array, in attach type.
  Result<> admit(const ProgramKind& program);  // One that uses it. Other maps admit any.
  Result<> admit_element(const ProgramKind& program);

  // What `cat` of its pin prints; EIO if the kernel would not print it.
  [[nodiscard]] Result<std::string> print() const;

  [[nodiscard]] u64 charged_bytes() const override { return runtime::memory_size(shape()); }
  [[nodiscard]] std::string fdinfo() const override;
  void on_last_user_reference() override;

 private:
  Result<> change_record(Record changed);

  Record record_;  // From `frozen` on it is under `fields_mutex_`, as `constant_contents_` is.
  const MapType* type_;
  const MapType* inner_type_;
  MapStorage storage_;
  std::shared_ptr<Btf> btf_;
  std::shared_ptr<Btf> inner_btf_;
  std::unique_ptr<ElementReferences> references_;
  std::shared_mutex writing_;  // Outside the lock order, as nobody waits for a writer.
  std::atomic<bool> frozen_;
  std::atomic<Way> way_;
  std::atomic<u64> updates_ = 0;
  std::shared_ptr<const Bytes> constant_contents_;
};

// Whether a mappable array of the kernel's could hold it.
bool can_have_one_memory(const MapType& type, const runtime::MapShape& shape);

MapDescription describe_definition(const MapDefinition& definition, const MapType& type,
                                   const Btf* btf);

// Has every map hold what its elements name, once all of that is restored too.
Result<> restore_map_references(Vault& vault, const Registry& registry, NamespaceSource& namespaces,
                                const HoldEgress& hold_egress);

// Takes an interface that has gone out of every devmap, as the kernel does.
void forget_in_devmaps(const Registry& registry, const InterfaceRef& interface);

}  // namespace xb::broker
