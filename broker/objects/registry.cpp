#include "broker/objects/registry.hpp"

#include <climits>
#include <thread>

#include "broker/objects/lasting_memory.hpp"
#include "runtime/execution.hpp"

namespace xb::broker {
namespace {

constexpr const char* kLastIdsKey = "last-ids";

}  // namespace

Result<> Registry::start() {
  const SharedFd memory = TRY(lasting_memory(*broker_.vault, kLastIdsKey, kPageSize));
  last_ids_ = TRY(Mapping::shared(memory->get(), kPageSize));
  for (Table& table : tables_) table.slot_taken.resize(runtime::kMaxObjects);
  std::thread([this] { reap_forever(); }).detach();
  return {};
}

Result<ObjectId> Registry::new_id(ObjectKind kind) {
  const std::lock_guard lock(mutex_);
  const Table& table = tables_[static_cast<u32>(kind)];
  if (table.count == runtime::kMaxObjects) {
    return fail(ENOSPC, "the limit of {} objects of one kind is reached", runtime::kMaxObjects);
  }
  u32& id = last_ids_.as<u32>()[static_cast<u32>(kind)];
  do {
    id = id + 1 < INT_MAX ? id + 1 : 1;
  } while (table.slot_taken[id % runtime::kMaxObjects]);
  return take_id(kind, id);
}

ObjectId Registry::inherited_id(ObjectKind kind, u32 id) {
  const std::lock_guard lock(mutex_);
  return take_id(kind, id);
}

ObjectId Registry::take_id(ObjectKind kind, u32 id) {
  Table& table = tables_[static_cast<u32>(kind)];
  table.slot_taken[id % runtime::kMaxObjects] = true;
  ++table.count;
  return {*this, kind, id};
}

void Registry::release_id(ObjectKind kind, u32 id) {
  const std::lock_guard lock(mutex_);
  Table& table = tables_[static_cast<u32>(kind)];
  table.objects.erase(id);
  table.slot_taken[id % runtime::kMaxObjects] = false;
  --table.count;
}

std::shared_ptr<Object> Registry::adopt_object(std::unique_ptr<Object> object) {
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
  for (auto batch = take_unreferenced(); !batch.empty(); batch = take_unreferenced()) batch.clear();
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
