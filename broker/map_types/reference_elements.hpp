#pragma once

#include "broker/map_types/elements.hpp"

namespace xb::broker {

// Elements that name something by its fd or ifindex. That is in the dataplane before it is stored.
class ReferenceElements : public Elements {
 public:
  using Elements::Elements;
  // Waits for the programs that may still use what was replaced or erased.
  ~ReferenceElements() override {
    if (displaced_.empty() || !targets_.publisher.is_published(map())) return;
    request_.call.let_others_run();
    targets_.publisher.wait_for_running_programs();
  }

  Result<> update(const u8* key, const u8* value) final {
    request_.call.let_others_run();
    return set(key, value);
  }
  Result<> erase(const u8* key) override {
    return displace(map_->references()->erase({key, key_size()}));
  }

 protected:
  virtual Result<> set(const u8* key, const u8* value) = 0;

  Result<> store(const u8* key, ElementTarget target, u64 store_flags) {
    if (target.object) {
      const u64 capabilities = TRY(request_.capabilities());
      TRY(targets_.sharing.admit_element(map(), target.object, capabilities));
    }
    return displace(map_->references()->store({key, key_size()}, std::move(target), store_flags));
  }
  // A program that we cannot run is of a type that only such programs can call.
  Result<> enter(const Program& program) {
    if (program.is_bound_to_device()) return fail(EINVAL);
    TRY(map_->admit_element(program.program_kind()));
    return program.is_runnable() ? targets_.publisher.publish(program) : Result<>();
  }

 private:
  Result<> displace(Result<ElementTarget> old) {
    if (!old) return fail(std::move(old.error()));
    if (old->object || old->egress) displaced_.push_back(std::move(*old));
    return {};
  }

  std::vector<ElementTarget> displaced_;
};

}  // namespace xb::broker
