#pragma once

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>

#include "base/shared_memory.hpp"
#include "broker/objects/object.hpp"

namespace xb::broker {

// Gives out ids and finds objects by them. It keeps no object alive.
class Registry {
 public:
  explicit Registry(Broker& broker) : broker_(broker) {}
  // Continues the predecessor's ids, and starts the thread that reaps.
  Result<> start();

  Result<ObjectId> new_id(ObjectKind kind);
  ObjectId inherited_id(ObjectKind kind, u32 id);

  // Makes the object visible by its id.
  template <typename T>
  std::shared_ptr<T> adopt(std::unique_ptr<T> object) {
    return std::static_pointer_cast<T>(adopt_object(std::move(object)));
  }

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

 private:
  friend class ObjectId;
  struct Table {
    std::map<u32, std::weak_ptr<Object>> objects;
    std::vector<bool> slot_taken;
    u32 count = 0;
  };

  std::shared_ptr<Object> adopt_object(std::unique_ptr<Object> object);
  ObjectId take_id(ObjectKind kind, u32 id);
  void release_id(ObjectKind kind, u32 id);
  void reap_forever();

  Broker& broker_;
  mutable std::mutex mutex_;
  std::array<Table, kObjectKinds> tables_;
  Mapping last_ids_;
  std::vector<std::unique_ptr<Object>> unreferenced_;
  std::condition_variable has_unreferenced_;
  std::mutex reaping_;
};

}  // namespace xb::broker
