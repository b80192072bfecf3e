#pragma once

#include <cstring>
#include <type_traits>

#include "base/types.hpp"
#include "runtime/inline.hpp"

#define XB_INLINE_LAMBDA __attribute__((always_inline))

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

// Takes the cache line from other CPUs too. The builtin does that only if told that the CPU can.
XB_INLINE void prefetch_to_write(const void* address) {
  asm volatile("prefetchw (%0)" : : "r"(address));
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

// What follows the last whole word of the caller's `size` bytes, padded with zeros.
XB_INLINE u64 tail_of(const void* bytes, u32 size) {
  const u32 offset = size & ~(kWord - 1);
  u64 word = (size & 4) != 0 ? read_unaligned<u32>(bytes, offset) : 0;
  if ((size & 2) != 0)
    word |= u64{read_unaligned<u16>(bytes, offset + (size & 4))} << (size & 4) * 8;
  if ((size & 1) != 0) word |= u64{read_unaligned<u8>(bytes, size - 1)} << (size & 6) * 8;
  return word;
}

// Calls `visit(index, word)` for each word of the caller's bytes, from word `first` on.
template <typename Visit>
XB_INLINE void for_each_word(const void* bytes, u32 size, Visit visit, u64 first = 0) {
  for (u64 index = first; index < size / kWord; ++index) {
    visit(index, read_unaligned<u64>(bytes, index * kWord));
  }
  if (size % kWord != 0) visit(size / kWord, tail_of(bytes, size));
}

// Keys and values are stored in whole, aligned words, so that no word is ever seen half written.
// Long ones go faster by memmove.
constexpr u32 kLongestWordCopy = 256;

XB_INLINE void store_words(u8* shared, const void* bytes, u32 size) {
  const u64 moved = size > kLongestWordCopy ? size / kWord : 0;
  if (moved != 0) std::memmove(shared, bytes, moved * kWord);
  u64* words = at<u64>(shared, 0);
  for_each_word(
      bytes, size, [words](u64 index, u64 word) { store(words[index], word); }, moved);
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
  const auto* words = reinterpret_cast<const u64*>(shared);
  u64 difference = 0;
  for_each_word(bytes, size, [&](u64 index, u64 word) { difference |= load(words[index]) ^ word; });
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
