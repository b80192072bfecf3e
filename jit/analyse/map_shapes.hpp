#pragma once

#include "jit/analyse/state.hpp"
#include "protocol/compile.hpp"

// What follows from the set of maps that a register may hold.
namespace xb::jit {

// The 32-bit words of a runtime::MapShape on which all of those maps agree.
class CommonShape {
 public:
  CommonShape(const Fact& map, const protocol::CompileJob& job);

  [[nodiscard]] std::optional<u32> word_at(u64 offset) const;
  [[nodiscard]] std::optional<u32> type() const;
  [[nodiscard]] std::optional<u32> key_size() const;
  [[nodiscard]] std::optional<u32> value_size() const;

  bool operator<(const CommonShape& other) const { return words_ < other.words_; }

 private:
  using Words = std::array<std::optional<u32>, sizeof(runtime::MapShape) / sizeof(u32)>;

  static Words words_of(const runtime::MapShape& shape);
  static Words words_of_template(const runtime::MapShape& inner);

  Words words_;
};

// The index of the one map that it can be.
std::optional<u32> only_map(const Fact& map);

Regions values_of(const protocol::CompiledMap& map);
Fact lookup_result(const Fact& map, const protocol::CompileJob& job);

}  // namespace xb::jit
