#pragma once

#include <functional>

#include "compat-tests/maps/specs.hpp"

namespace compat {

// Random commands on one map, valid and invalid, with every outcome put in a transcript.
class Sequence {
 public:
  // For values that name objects: what to store, and how to show what is read back without its ids.
  struct Values {
    std::function<Bytes(Dice&)> make;
    std::function<void(ByteSpan)> disguise;
  };

  Sequence(Transcript& transcript, const MapSpec& spec, Values values = {});

  [[nodiscard]] int map() const { return map_; }
  [[nodiscard]] Dice& dice() { return dice_; }

  // From few enough that they often meet.
  Bytes random_key();
  u64 random_flags();

  void step();
  void run(int steps);
  void observe_contents();

 private:
  [[nodiscard]] bool is_hashed() const;
  [[nodiscard]] size_t value_size(u64 flags) const;
  Bytes random_value(u64 flags);
  u64 random_read_flags();
  const u8* address(const Bytes& bytes);
  void observe(const std::string& command, const Bytes& key, u64 flags, const Outcome& outcome);
  std::string shown(Bytes value) const;

  void read_one(bool erase);
  void step_key();
  void change_batch(u32 command);
  void read_batches(u32 command);

  Transcript& transcript_;
  MapSpec spec_;
  Values values_;
  Handle map_;
  Dice dice_;
  std::vector<Bytes> keys_;
};

}  // namespace compat
