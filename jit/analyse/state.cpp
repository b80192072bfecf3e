#include "jit/analyse/state.hpp"

#include <algorithm>

namespace xb::jit {

bool Fact::join(const Fact& other) {
  const Fact before = *this;
  // A detail speaks only of its own regions, so a side that lacks them does not contradict it.
  const auto join_detail = [&](auto& ours, const auto& theirs, Regions described) {
    if (!before.may_be(described)) {
      ours = theirs;
    } else if (other.may_be(described) && ours != theirs) {
      ours.reset();
    }
  };
  join_detail(constant, other.constant, region::kScalar);
  join_detail(offset, other.offset, region::kOwnStack);
  if (maps && other.maps && may_be(region::kAnyMap) && other.may_be(region::kAnyMap)) {
    maps = MapSet{maps->named | other.maps->named, maps->inside | other.maps->inside};
  } else {
    join_detail(maps, other.maps, region::kAnyMap);
  }
  regions |= other.regions;
  return *this != before;
}

Fact State::spilled(i32 offset) const {
  const auto found = std::find_if(spills_.begin(), spills_.end(),
                                  [&](const Spill& spill) { return spill.offset == offset; });
  return found == spills_.end() ? Fact::scalar() : found->fact;
}

void State::spill(i32 offset, const Fact& fact) {
  std::erase_if(spills_, [&](const Spill& spill) { return spill.offset == offset; });
  if (fact.pointers() != 0) spills_.push_back({offset, fact});
}

bool State::join(const State& other) {
  bool changed = false;
  for (u8 index = 0; index < kRegisterCount; ++index) {
    changed |= registers[index].join(other.registers[index]);
  }
  for (Spill& ours : spills_) changed |= ours.fact.join(other.spilled(ours.offset));
  for (const Spill& theirs : other.spills_) {
    Fact ours = spilled(theirs.offset);
    if (!ours.join(theirs.fact)) continue;
    spill(theirs.offset, ours);
    changed = true;
  }
  return changed;
}

}  // namespace xb::jit
