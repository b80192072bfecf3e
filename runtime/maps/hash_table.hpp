#pragma once

#include <emmintrin.h>

#include "runtime/maps/hashing.hpp"
#include "runtime/maps/lru_layout.hpp"
#include "runtime/maps/values.hpp"

// The layout of a hash map. A bucket is one cache line of slots, each a tag (a byte of the key's
// hash) and the number of an element. A key whose bucket is full goes to the next. Elements hold
// the keys and values and never move; to replace a value is to put another element in its slot.
namespace xb::runtime::hash {

constexpr u32 kSlots = 12;
// At most half of the slots are taken, so that under 1% of the buckets overflow.
constexpr u32 kEntriesPerBucket = kSlots / 2;
constexpr u32 kMaxStripes = 32;
// In an LRU map this slot is never taken, and the place of its element holds the bucket's lock.
constexpr u32 kLruLockSlot = kSlots - 1;

struct alignas(kCacheLine) Bucket {
  u8 tags[kSlots];  // 0 for a free slot.
  u16 referenced;   // An LRU map's bit for each slot whose node is known to be marked as used.
  u16 overflow;     // Four counts of keys that went on to later buckets; see `overflow_shift`.
  u32 elements[kSlots];
};

// The writers of one key all take the same stripe's lock.
struct alignas(kCacheLine) Stripe {
  u32 lock;
  u32 spare;  // The element for the next replacement; 0 for the stripe's initial one.
  // The replacement in progress.
  u32 retiring;
  u32 position;
};

// Its lock is for claiming and freeing slots and elements, and is taken after a stripe's.
struct alignas(kCacheLine) Header {
  u32 lock;
  u64 pool;
  // The insertion or removal in progress.
  u32 element;
  u32 position;
};

// What only writers and careful readers need of an element.
struct Record {
  u32 version;  // Rises before the element is written anew.
  u32 link;     // Its hash, or the next free element.
};

// A devmap hash also has an array of the values of its smallest keys, which are mostly ifindexes.
// That spares a redirect the wait for a hash. A value that is not there may still be in the table.
constexpr u32 kFrontKeys = 1024;

struct Layout {
  XB_INLINE explicit Layout(const MapShape& shape) {
    stripes = is_lru(shape) || shape.max_entries < kMaxStripes ? 1 : kMaxStripes;
    buckets = shape.max_entries / kEntriesPerBucket + 1;
    elements = 1 + stripes + shape.max_entries;
    const u64 key_stride = u64{words_in(shape.key_size)} * kWord;
    const u64 lines = round_up(elements, kCacheLine);  // Keeps what follows aligned.
    key_step = is_per_cpu(shape) ? key_stride : key_stride + value_stride(shape);
    value_step = is_per_cpu(shape) ? value_stride(shape) : key_step;
    cpu_step = is_per_cpu(shape) ? lines * value_step : 0;

    buckets_offset = sizeof(Header) + stripes * sizeof(Stripe);
    keys_offset = buckets_offset + buckets * sizeof(Bucket);
    const u64 keys_end = keys_offset + lines * key_step;
    values_offset = is_per_cpu(shape) ? keys_end : keys_offset + key_stride;
    records_offset = keys_end + cpu_step * shape.cpus;
    size = records_offset + lines * sizeof(Record);
    lru_offset = round_up(size, alignof(lru::Header));
    lru_nodes_offset = lru_offset + sizeof(lru::Header) + shape.cpus * sizeof(lru::Cpu);
    front_offset = size;
    if (shape.type == BPF_MAP_TYPE_DEVMAP_HASH) size += kFrontKeys * sizeof(DeviceValue);
    if (is_lru(shape)) size = lru_nodes_offset + elements * sizeof(lru::Node);
  }

  u32 stripes, buckets;
  u32 elements;  // Element 0 means none, and the next are the stripes' initial spares.
  u64 key_step, value_step, cpu_step;
  u64 buckets_offset, keys_offset, values_offset, records_offset;
  u64 lru_offset, lru_nodes_offset, front_offset, size;
};

// Two bits of a key's hash choose which count it goes into, so that a search for an absent key
// seldom has to go on. A count that reaches its greatest value stays there.
constexpr u32 kStuckOverflow = 15;
XB_INLINE u32 overflow_shift(u32 hash) { return hash >> 6 & 12; }

// ThreadSanitizer takes a vector load for a race, so native code reads two words.
XB_INLINE __m128i load_tags(const Bucket& bucket) {
#ifdef XB_BITCODE
  return *reinterpret_cast<const volatile __m128i*>(&bucket);
#else
  const auto* words = reinterpret_cast<const i64*>(&bucket);
  const i64 low = load(words[0]);
  return _mm_set_epi64x(load(words[1]), low);
#endif
}

constexpr u32 kAllSlots = (1U << kSlots) - 1;

// A bit for each slot that has the `tag_of` this hash.
XB_INLINE u32 slots_tagged_for(__m128i tags, u32 hash) {
  const __m128i tag = _mm_max_epu8(_mm_set1_epi8(static_cast<i8>(hash)), _mm_set1_epi8(1));
  return _mm_movemask_epi8(_mm_cmpeq_epi8(tags, tag)) & kAllSlots;
}

// A copy of the first 16 bytes of a bucket.
class Control {
 public:
  XB_INLINE explicit Control(const Bucket& bucket)
      : tags_(load_tags(bucket)), high_(load(reinterpret_cast<const u64*>(&bucket)[1])) {}

  // A bit for each slot.
  [[nodiscard]] XB_INLINE u32 tagged_for(u32 hash) const { return slots_tagged_for(tags_, hash); }
  [[nodiscard]] XB_INLINE u32 vacant() const {
    return _mm_movemask_epi8(_mm_cmpeq_epi8(tags_, _mm_setzero_si128())) & kAllSlots;
  }
  [[nodiscard]] XB_INLINE u32 occupied() const { return vacant() ^ kAllSlots; }
  [[nodiscard]] XB_INLINE bool is_referenced(u32 slot) const {
    return (high_ >> (32 + slot) & 1) != 0;
  }
  [[nodiscard]] XB_INLINE bool overflowed(u32 hash) const {
    return (high_ >> 48 >> overflow_shift(hash) & kStuckOverflow) != 0;
  }

 private:
  __m128i tags_;
  u64 high_;
};

XB_INLINE u8 tag_of(u32 hash) { return static_cast<u8>(hash) != 0 ? static_cast<u8>(hash) : 1; }

// Finds the parts of one map. A number that came from shared memory is checked before it is used.
struct Table {
  XB_INLINE explicit Table(const Map& viewed)
      : map(viewed),
        memory(viewed.memory),
        key_size(viewed.shape.key_size),
        tracks_use(is_lru(viewed.shape)),
        layout(viewed.shape) {}

  [[nodiscard]] XB_INLINE u32 hash_of(const void* key) const {
    return hash_bytes(key, key_size, map.seed) >> 32;
  }
  [[nodiscard]] XB_INLINE u32 home_of(u32 hash) const { return u64{hash} * layout.buckets >> 32; }
  [[nodiscard]] XB_INLINE u32 after(u32 bucket) const {
    return bucket + 1 < layout.buckets ? bucket + 1 : 0;
  }
  [[nodiscard]] XB_INLINE u32 checked(u32 element) const {
    return element < layout.elements ? element : 0;
  }

  [[nodiscard]] XB_INLINE Header& header() const { return *at<Header>(memory, 0); }
  [[nodiscard]] XB_INLINE u32 stripe_index(u32 hash) const {
    return hash >> 8 & (layout.stripes - 1);
  }
  [[nodiscard]] XB_INLINE Stripe& stripe(u32 hash) const {
    return at<Stripe>(memory, sizeof(Header))[stripe_index(hash)];
  }
  [[nodiscard]] XB_INLINE u32 spare(u32 hash) const {
    const u32 element = checked(load(stripe(hash).spare));
    return element != 0 ? element : 1 + stripe_index(hash);
  }
  [[nodiscard]] XB_INLINE Bucket& bucket(u32 index) const {
    return at<Bucket>(memory, layout.buckets_offset)[index];
  }
  [[nodiscard]] XB_INLINE Record& record(u32 element) const {
    return at<Record>(memory, layout.records_offset)[checked(element)];
  }
  [[nodiscard]] XB_INLINE u32 first_element() const { return 1 + layout.stripes; }
  [[nodiscard]] XB_INLINE lru::Header& lru_header() const {
    return *at<lru::Header>(memory, layout.lru_offset);
  }
  [[nodiscard]] XB_INLINE lru::Cpu& lru_cpu(u32 cpu) const {
    return reinterpret_cast<lru::Cpu*>(&lru_header() + 1)[cpu < map.shape.cpus ? cpu : 0];
  }
  [[nodiscard]] XB_INLINE lru::Node& lru_node(u32 element) const {
    return at<lru::Node>(memory, layout.lru_nodes_offset)[checked(element)];
  }
  // Null if the key has no place in a front array.
  [[nodiscard]] XB_INLINE u8* front(const void* key) const {
    if (map.shape.type != BPF_MAP_TYPE_DEVMAP_HASH) return nullptr;
    const u32 index = read_unaligned<u32>(key);
    return index < kFrontKeys ? memory + layout.front_offset + index * sizeof(DeviceValue)
                              : nullptr;
  }
  // These two take a checked element.
  [[nodiscard]] XB_INLINE u8* key(u32 element) const {
    return memory + layout.keys_offset + element * layout.key_step;
  }
  [[nodiscard]] XB_INLINE Cell cell(u32 element) const {
    return {memory + layout.values_offset + element * layout.value_step, layout.cpu_step};
  }

  const Map& map;
  // Copies, which the compiler need not read again after each access to shared memory.
  u8* const memory;
  const u32 key_size;
  const bool tracks_use;
  const Layout layout;
};

// Marks the entry in an LRU map's slot as used. The bit spares later lookups the node's cache line.
// It is set before the mark and cleared after it, so that it never hides a missing mark.
XB_INLINE void note_use(const Table& table, Bucket& bucket, u32 slot) {
  __atomic_fetch_or(&bucket.referenced, static_cast<u16>(1U << slot), __ATOMIC_SEQ_CST);
  store(table.lru_node(load(bucket.elements[slot])).used, 1);
}

XB_INLINE void clear_reference(Bucket& bucket, u32 slot) {
  __atomic_fetch_and(&bucket.referenced, static_cast<u16>(~(1U << slot)), __ATOMIC_SEQ_CST);
}

}  // namespace xb::runtime::hash
