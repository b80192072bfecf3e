#include "broker/objects/registry.hpp"

#include <climits>

#include "runtime/execution.hpp"

namespace xb::broker {

Object::~Object() {
  vault().forget(identity_.record_type, id());
  registry().release_id(key());
}

Result<> Registry::restore_ids() {
  const SharedFd memory = TRY(vault_.lasting_memory({"last-ids", 1}, kPageSize));
  last_ids_ = TRY(Mapping::shared(memory->get(), kPageSize));
  return {};
}

// All are constructed by now, so they may name one another in any order.
Result<> Registry::open_restored(size_t first) {
  for (std::shared_ptr<Object>& object : std::span(restored_).subspan(first)) {
    const Result<> opened = object->open();
    if (!opened && opened.error().code != ESTALE) return fail(opened.error());
    if (!opened) object.reset();
  }
  return {};
}

Result<u32> Registry::take_id(ObjectKey wanted) {
  auto [kind, id] = wanted;
  const std::lock_guard lock(mutex_);
  Table& table = tables_[static_cast<u32>(kind)];
  if (table.count == runtime::kMaxObjects) {
    return fail(ENOSPC, "the limit of {} objects of one kind is reached", runtime::kMaxObjects);
  }
  u32& last = last_ids_.as<u32>()[static_cast<u32>(kind)];
  while (id == 0 || table.slot_taken[id % runtime::kMaxObjects]) {
    if (wanted.second != 0) return fail(EEXIST);
    id = last = last >= kFirstOwnId && last + 1 < INT_MAX ? last + 1 : kFirstOwnId;
  }
  table.slot_taken[id % runtime::kMaxObjects] = true;
  ++table.count;
  return id;
}

void Registry::release_id(ObjectKey key) {
  const auto [kind, id] = key;
  const std::lock_guard lock(mutex_);
  Table& table = tables_[static_cast<u32>(kind)];
  table.objects.erase(id);
  table.slot_taken[id % runtime::kMaxObjects] = false;
  --table.count;
}

std::shared_ptr<Object> Registry::adopt(std::unique_ptr<Object> object) {
  std::shared_ptr<Object> shared(object.release(), [this](Object* unreferenced) {
    const std::lock_guard lock(mutex_);
    unreferenced_.emplace_back(unreferenced);
    has_unreferenced_.notify_one();
  });
  const std::lock_guard lock(mutex_);
  tables_[static_cast<u32>(shared->kind())].objects[shared->id()] = shared;
  return shared;
}

std::shared_ptr<Object> Registry::find(ObjectKind kind, u32 id) const {
  if (static_cast<u32>(kind) >= kObjectKinds) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto& objects = tables_[static_cast<u32>(kind)].objects;
  const auto found = objects.find(id);
  return found == objects.end() ? nullptr : found->second.lock();
}

std::shared_ptr<Object> Registry::next(ObjectKind kind, u32 id) const {
  const std::lock_guard lock(mutex_);
  const auto& objects = tables_[static_cast<u32>(kind)].objects;
  for (auto candidate = objects.upper_bound(id); candidate != objects.end(); ++candidate) {
    if (auto object = candidate->second.lock()) return object;
  }
  return nullptr;
}

void Registry::reap() {
  const std::lock_guard one_at_a_time(reaping_);
  const auto take_unreferenced = [this] {
    const std::lock_guard lock(mutex_);
    return std::exchange(unreferenced_, {});
  };
  // Each round can drop the last references to more objects.
  for (auto batch = take_unreferenced(); !batch.empty(); batch = take_unreferenced()) {
    for (std::unique_ptr<Object>& object : batch) {
      destroying(*object);
      object.reset();
    }
  }
}

void Registry::reap_forever() {
  for (;;) {
    {
      std::unique_lock lock(mutex_);
      has_unreferenced_.wait(lock, [&] { return !unreferenced_.empty(); });
    }
    reap();
  }
}

}  // namespace xb::broker
