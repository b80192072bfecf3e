#include "bpffs/references.hpp"

namespace xb::bpffs {

void References::add(ObjectRef object) {
  ++counts_[object];
  released_.erase(object);
}

void References::remove(ObjectRef object) {
  const auto count = counts_.find(object);
  if (count == counts_.end() || --count->second > 0) return;
  counts_.erase(count);
  if (released_.empty()) wake_();
  released_.insert(object);
}

std::vector<ObjectRef> References::held() const {
  std::vector<ObjectRef> objects;
  objects.reserve(counts_.size());
  for (const auto& [object, count] : counts_) objects.push_back(object);
  return objects;
}

std::vector<ObjectRef> References::take_released() {
  const std::unordered_set<ObjectRef> released = std::exchange(released_, {});
  return {released.begin(), released.end()};
}

}  // namespace xb::bpffs
