#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "base/types.hpp"

namespace xb {

using Bytes = std::vector<u8>;
using ByteView = std::span<const u8>;
using ByteSpan = std::span<u8>;

template <typename T>
ByteView bytes_of(const T& object) {
  return {reinterpret_cast<const u8*>(&object), sizeof(T)};
}

template <typename T>
ByteSpan writable_bytes_of(T& object) {
  return {reinterpret_cast<u8*>(&object), sizeof(T)};
}

// The elements of a vector, string or span.
template <typename Range>
ByteView contents_of(const Range& range) {
  return {reinterpret_cast<const u8*>(range.data()), range.size() * sizeof(*range.data())};
}

template <typename Range>
ByteSpan writable_contents_of(Range& range) {
  return {reinterpret_cast<u8*>(range.data()), range.size() * sizeof(*range.data())};
}

// Nothing if `bytes` is too short.
template <typename T>
std::optional<T> leading_value(ByteView bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  return value;
}

}  // namespace xb
