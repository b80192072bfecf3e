#include "runtime/maps/lpm.hpp"

#include <cerrno>

#include "runtime/maps/lpm_editor.hpp"

namespace xb::runtime::lpm {
namespace {

// Writers that free prefixes without a pause could keep a long lookup from ever finishing.
constexpr u32 kSearchesBeforeLocking = 64;

template <typename Attempt>
auto undisturbed(const Map& map, Attempt attempt) {
  for (u32 searches = 0; searches < kSearchesBeforeLocking; ++searches) {
    const u32 generation = load(header_of(map).generation);
    const auto result = attempt(Trie(map, is_flat(map)));
    if (load(header_of(map).generation) == generation) return result;
  }
  const Editor keeps_writers_out(map);
  return attempt(Trie(map, is_flat(map)));
}

// False if the key's length is too great.
bool read_range(const Map& map, const void* key, Range& range) {
  const Trie trie(map, false);
  range.length = read_unaligned<u32>(key);
  trie.read_key(key, range.address);
  return range.length <= trie.layout.address_bits;
}

void write_key(const Map& map, Range range, void* key) {
  for (u64& word : range.address.words) word = __builtin_bswap64(word);
  std::memcpy(key, &range.length, sizeof(u32));
  std::memcpy(static_cast<u8*>(key) + sizeof(u32), range.address.words,
              map.shape.key_size - sizeof(u32));
}

}  // namespace

u8* xb_lpm_find(const Map* map, const void* key) {
  return undisturbed(*map, [key](const Trie& trie) { return try_lookup(trie, key); });
}

u32 find_number(const Map& map, const void* key) {
  return undisturbed(map, [key](const Trie& trie) { return try_lookup_number(trie, key); });
}

int xb_lpm_update(const Map* map, const Update* update) {
  Range range;
  if (update->flags > BPF_EXIST || !read_range(*map, update->key, range)) return -EINVAL;
  Editor editor(*map);
  const Link old = editor.find(range);
  if (old == 0) return update->flags == BPF_EXIST ? -ENOENT : editor.insert(range, update->value);
  if (update->flags == BPF_NOEXIST) return -EEXIST;
  editor.replace(old, range, update->value);
  return 0;
}

int xb_lpm_erase(const Map* map, const void* key) {
  Range range;
  if (!read_range(*map, key, range)) return -EINVAL;
  Editor editor(*map);
  const Link old = editor.find(range);
  if (old == 0) return -ENOENT;
  editor.erase(old);
  return 0;
}

int read(const Map& map, const void* key, void* value) {
  return undisturbed(map, [&](const Trie& trie) {
    const u8* found = try_lookup(trie, key);
    if (found == nullptr) return -ENOENT;
    trie.read_value(value, found);
    return 0;
  });
}

int next_key(const Map& map, const void* key, void* next) {
  Range range;
  Editor editor(map);
  const Link previous = key != nullptr && read_range(map, key, range) ? editor.find(range) : 0;
  const Link following = editor.successor(previous);
  if (following == 0) return -ENOENT;
  write_key(map, editor.range_of(following), next);
  return 0;
}

void flatten(const Map& map) { Editor(map).flatten(); }

}  // namespace xb::runtime::lpm
