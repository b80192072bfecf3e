#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "bpffs/protocol.hpp"

namespace xb::bpffs {

// Counts each object's open files and pins.
class References {
 public:
  // `wake` is called when there is something to take again.
  explicit References(std::function<void()> wake) : wake_(std::move(wake)) {}

  void add(ObjectRef object);
  void remove(ObjectRef object);

  [[nodiscard]] std::vector<ObjectRef> held() const;
  // Those that have lost their last reference since the previous call, and gained none since.
  std::vector<ObjectRef> take_released();

 private:
  std::function<void()> wake_;
  std::unordered_map<ObjectRef, u64> counts_;
  std::unordered_set<ObjectRef> released_;
};

}  // namespace xb::bpffs
