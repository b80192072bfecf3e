#pragma once

#include <array>
#include <map>

#include "base/shared_memory.hpp"
#include "broker/common/event.hpp"
#include "broker/objects/object.hpp"
#include "runtime/execution.hpp"

namespace xb::broker {

// Makes objects, keeps their records, finds them by id and destroys them. It keeps none alive.
class Registry {
 public:
  explicit Registry(Vault& vault) : vault_(vault) {}

  // Continues the predecessor's ids. It comes first.
  Result<> restore_ids();

  // `needs` are the further arguments of the constructor. A record's id is 0, or the kernel's for
  // the object, which gives EEXIST if the dataplane could not tell it from another.
  template <typename T, typename... Needs>
  Result<std::shared_ptr<T>> create(typename T::Record record, Needs&&... needs) {
    record.id = TRY(take_id({T::kKind, record.id}));
    auto object = construct<T>(std::move(record), needs...);
    TRY(object->open());
    TRY(vault_.keep(object->record()));
    return std::static_pointer_cast<T>(adopt(std::move(object)));
  }

  // Brings back the predecessor's objects of one class, and holds them until release_restored().
  template <typename T, typename... Needs>
  Result<> restore(Needs&&... needs) {
    const size_t first = restored_.size();
    TRY(vault_.restore<typename T::Record>([&](auto record) -> Result<> {
      if (record.id == 0 || !take_id({T::kKind, record.id}))
        return fail(EUCLEAN, "a record has id {}, which is 0 or taken", record.id);
      restored_.push_back(adopt(construct<T>(std::move(record), needs...)));
      return {};
    }));
    return open_restored(first);
  }
  void release_restored() { restored_.clear(); }

  // Null if there is none.
  [[nodiscard]] std::shared_ptr<Object> find(ObjectKind kind, u32 id) const;
  template <typename T>
  [[nodiscard]] std::shared_ptr<T> find(u32 id) const {
    return std::static_pointer_cast<T>(find(T::kKind, id));
  }

  // The live object with the lowest id above `id`, or null.
  [[nodiscard]] std::shared_ptr<Object> next(ObjectKind kind, u32 id) const;
  template <typename T>
  [[nodiscard]] std::vector<std::shared_ptr<T>> all() const {
    std::vector<std::shared_ptr<T>> objects;
    for (auto object = next(T::kKind, 0); object; object = next(T::kKind, object->id())) {
      objects.push_back(std::static_pointer_cast<T>(object));
    }
    return objects;
  }

  // Returns once every object without a reference is destroyed. Hold no lock across it.
  void reap();
  [[noreturn]] void reap_forever();

  // Just before an object is destroyed. Every settle() waits for the listeners.
  Event<const Object&> destroying;

 private:
  friend class Object;

  struct Table {
    std::map<u32, std::weak_ptr<Object>> objects;
    // The dataplane finds an object by its id modulo this size.
    std::vector<bool> slot_taken = std::vector<bool>(runtime::kMaxObjects);
    u32 count = 0;
  };

  template <typename T, typename... Needs>
  std::unique_ptr<T> construct(typename T::Record record, Needs&... needs) {
    const Identity identity{*this, vault_, {T::kKind, record.id}, T::Record::kType};
    return std::make_unique<T>(identity, std::move(record), needs...);
  }
  std::shared_ptr<Object> adopt(std::unique_ptr<Object> object);
  Result<> open_restored(size_t first);
  Result<u32> take_id(ObjectKey wanted);
  void release_id(ObjectKey key);

  Vault& vault_;
  Mutex reaping_{Rank::reaping};
  mutable Mutex mutex_{Rank::registry};
  std::array<Table, kObjectKinds> tables_;
  Mapping last_ids_;
  std::vector<std::unique_ptr<Object>> unreferenced_;
  std::condition_variable_any has_unreferenced_;
  std::vector<std::shared_ptr<Object>> restored_;
};

}  // namespace xb::broker
