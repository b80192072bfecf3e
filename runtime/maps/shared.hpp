#pragma once

#include <cstring>
#include <type_traits>

#include "base/types.hpp"
#include "runtime/inline.hpp"

// How we touch a map's memory. Every `load` acquires and every `store` releases, so a reader sees
// one writer's stores in program order, and so does whoever cleans up after a killed writer.
namespace xb::runtime {

constexpr u64 kCacheLine = 64;
constexpr u32 kWord = sizeof(u64);

template <typename T>
XB_INLINE T load(const T& shared) {
  return __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
}

template <typename T>
XB_INLINE void store(T& shared, std::type_identity_t<T> value) {
  __atomic_store_n(&shared, value, __ATOMIC_RELEASE);
}

// For a counter that has one writer at a time.
template <typename T>
XB_INLINE void add(T& shared, int amount) {
  store(shared, static_cast<T>(load(shared) + amount));
}

template <typename T>
XB_INLINE T* at(u8* memory, u64 offset) {
  return reinterpret_cast<T*>(memory + offset);
}

template <typename T>
XB_INLINE T read_unaligned(const void* bytes, u64 offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const u8*>(bytes) + offset, sizeof(T));
  return value;
}

XB_INLINE u32 words_in(u32 size) { return (size + kWord - 1) / kWord; }

// Word `index` of the caller's `size` bytes, padded with zeros.
XB_INLINE u64 word_of(const void* bytes, u32 size, u32 index) {
  const u32 offset = index * kWord;
  const u32 left = size - offset;
  if (left >= kWord) return read_unaligned<u64>(bytes, offset);
  u64 word = (left & 4) != 0 ? read_unaligned<u32>(bytes, offset) : 0;
  if ((left & 2) != 0)
    word |= u64{read_unaligned<u16>(bytes, offset + (left & 4))} << (left & 4) * 8;
  if ((left & 1) != 0) word |= u64{read_unaligned<u8>(bytes, size - 1)} << (left & 6) * 8;
  return word;
}

// Keys and values are stored in whole, aligned words, so that no word is ever seen half written.
// Long ones go faster by memmove.
constexpr u32 kLongestWordCopy = 256;

XB_INLINE void store_words(u8* shared, const void* bytes, u32 size) {
  u32 index = 0;
  if (size > kLongestWordCopy) {
    index = size / kWord;
    std::memmove(shared, bytes, u64{index} * kWord);
  }
  for (; index < words_in(size); ++index) {
    store(at<u64>(shared, 0)[index], word_of(bytes, size, index));
  }
}

XB_INLINE void load_words(void* bytes, const u8* shared, u32 size) {
  if (size > kLongestWordCopy) {
    std::memmove(bytes, shared, size);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);  // As each `load` would.
    return;
  }
  const auto* words = reinterpret_cast<const u64*>(shared);
  auto* out = static_cast<u8*>(bytes);
  for (; size >= kWord; size -= kWord, out += kWord) {
    const u64 word = load(*words++);
    std::memcpy(out, &word, kWord);
  }
  if (size == 0) return;
  for (u64 word = load(*words); size > 0; --size, word >>= 8) *out++ = static_cast<u8>(word);
}

XB_INLINE bool equal_words(const u8* shared, const void* bytes, u32 size) {
  u64 difference = 0;
  for (u32 index = 0; index < words_in(size); ++index) {
    difference |= load(reinterpret_cast<const u64*>(shared)[index]) ^ word_of(bytes, size, index);
  }
  return difference == 0;
}

// Room for a key or value that goes to a function that is not inlined. Handing that a copy keeps
// the address of the program's stack from escaping, so that the stack can stay in registers.
struct Scratch {
  u64 words[16];

  XB_INLINE const void* hold(const void* bytes, u32 size) {
    return size <= sizeof(words) ? std::memcpy(words, bytes, size) : bytes;
  }
};

}  // namespace xb::runtime
