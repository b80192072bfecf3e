#include "compat-tests/maps/sequence.hpp"

#include <cstring>
#include <set>

#include "base/files.hpp"

namespace compat {
namespace {

constexpr u8 kUntouched = 0xee;

u64 on_cpu(u32 cpu) { return abi::kElementCpu | u64{cpu} << 32; }

std::string joined(const std::set<std::string>& entries) {
  std::string text;
  for (const std::string& entry : entries) text += entry + " ";
  return text;
}

}  // namespace

Sequence::Sequence(Transcript& transcript, const MapSpec& spec, Values values)
    : transcript_(transcript),
      spec_(spec),
      values_(std::move(values)),
      map_(create_map(spec)),
      dice_(spec.type + spec.key_size + spec.flags) {
  transcript.observe(spec_text(spec), map_);
  for (u32 number = 0; number < std::min(spec.max_entries * 3 / 2 + 1, 400U); ++number) {
    Bytes key = dice_.bytes(spec.key_size);
    u32 lead = number;
    if (spec.type == BPF_MAP_TYPE_LPM_TRIE) {
      lead = dice_.below((spec.key_size - 4) * 8 + 2);
      for (u8& byte : key) byte &= dice_.one_in(4) ? 0x91 : 0;
    }
    std::copy_n(bytes_of(lead).begin(), std::min<size_t>(key.size(), sizeof(lead)), key.begin());
    keys_.push_back(key);
  }
}

bool Sequence::is_hashed() const {
  return is_one_of(spec_.type, {BPF_MAP_TYPE_HASH, BPF_MAP_TYPE_PERCPU_HASH, BPF_MAP_TYPE_LRU_HASH,
                                BPF_MAP_TYPE_LRU_PERCPU_HASH, BPF_MAP_TYPE_HASH_OF_MAPS,
                                BPF_MAP_TYPE_DEVMAP_HASH});
}

size_t Sequence::value_size(u64 flags) const {
  const bool names_cpus = (flags & (abi::kElementCpu | abi::kElementAllCpus)) != 0;
  if (!is_per_cpu(spec_.type) || names_cpus) return spec_.value_size;
  return xb::round_up(spec_.value_size, 8) * xb::possible_cpus();
}

Bytes Sequence::random_key() { return keys_[dice_.below(keys_.size())]; }

Bytes Sequence::random_value(u64 flags) {
  if (values_.make) return values_.make(dice_);
  Bytes value = dice_.bytes(value_size(flags));
  // Few values, so that a bloom filter's false positives play no part.
  if (spec_.type == BPF_MAP_TYPE_BLOOM_FILTER) value.assign(value.size(), dice_.below(40));
  // What becomes of a per-CPU value's padding is not defined.
  const size_t stride = xb::round_up(spec_.value_size, 8);
  for (size_t index = 0; index < value.size(); ++index) {
    if (index % stride >= spec_.value_size) value[index] = 0;
  }
  return value;
}

u64 Sequence::random_flags() {
  if (!dice_.one_in(4)) return dice_.pick<u64>({BPF_ANY, BPF_ANY, BPF_NOEXIST, BPF_EXIST});
  // Linux leaves the other CPUs' values of a new element as they happen to be.
  const u64 one_cpu = on_cpu(dice_.below(xb::possible_cpus() + 1)) | (is_hashed() ? BPF_EXIST : 0);
  return dice_.pick<u64>({BPF_F_LOCK, BPF_F_LOCK, abi::kElementAllCpus, one_cpu, one_cpu, 32, 3,
                          u64{1} << 32, abi::kElementCpu | abi::kElementAllCpus}) |
         dice_.pick<u64>({0, 0, BPF_NOEXIST, BPF_EXIST});
}

u64 Sequence::random_read_flags() { return dice_.one_in(3) ? random_flags() & ~u64{BPF_EXIST} : 0; }

// Now and then one that faults, or that should have been null.
const u8* Sequence::address(const Bytes& bytes) {
  if (dice_.one_in(40)) return reinterpret_cast<const u8*>(8);
  return bytes.empty() ? nullptr : bytes.data();
}

void Sequence::observe(const std::string& command, const Bytes& key, u64 flags,
                       const Outcome& outcome) {
  transcript_.observe("type " + std::to_string(spec_.type) + " " + command + " " + hex(key) +
                          " flags " + std::to_string(flags),
                      outcome);
}

std::string Sequence::shown(Bytes value) const {
  if (values_.disguise) values_.disguise(value);
  return hex(value);
}

void Sequence::read_one(bool erase) {
  const Bytes key = random_key();
  const u64 flags = random_read_flags();
  Bytes value = random_value(flags);
  value.resize(std::max(value.size(), value_size(0)) + 8, kUntouched);
  const u8* key_address = address(key);
  auto* value_address = const_cast<u8*>(address(value));
  const Outcome outcome = erase ? lookup_and_delete(map_, key_address, value_address, flags)
                                : lookup(map_, key_address, value_address, flags);
  observe(erase ? "lookup_and_delete" : "lookup", key, flags, outcome);
  if (outcome.ok()) transcript_.observe("value", shown(value));
}

void Sequence::step_key() {
  const Bytes key = dice_.one_in(5) ? Bytes() : random_key();
  Bytes next(spec_.key_size + 1, kUntouched);
  const Outcome outcome = next_key(map_, address(key), next.data());
  // A hash map's order is its own.
  if (is_hashed() && outcome.error != EFAULT) return;
  observe("next_key", key, 0, outcome);
  transcript_.observe("next", next);
}

void Sequence::change_batch(u32 command) {
  abi::Attr attr{};
  auto& batch = attr.classic.batch;
  batch.map_fd = map_;
  batch.count = dice_.below(4);
  batch.elem_flags = random_read_flags();
  if (is_hashed()) batch.elem_flags &= ~abi::kElementCpu;
  Bytes keys;
  Bytes values;
  for (u32 index = 0; index < batch.count; ++index) {
    for (const u8 byte : random_key()) keys.push_back(byte);
    for (const u8 byte : random_value(batch.elem_flags)) values.push_back(byte);
  }
  batch.keys = address_of(address(keys));
  batch.values = address_of(address(values));
  observe("batch " + std::to_string(command), keys, batch.elem_flags, bpf(command, attr));
  transcript_.observe("count", batch.count);
}

// Walks the whole map. Where a hash map's batches end is its own affair.
void Sequence::read_batches(u32 command) {
  const u32 room = is_hashed() ? 12 + dice_.below(20) : dice_.below(6);
  const u64 flags = random_read_flags();
  const size_t step = value_size(flags);
  Bytes keys(room * spec_.key_size + 1);
  Bytes values(room * value_size(0) + 1);
  Bytes token(spec_.key_size + sizeof(u32));
  std::set<std::string> entries;
  Outcome outcome;
  for (u32 round = 0; outcome.ok() && round <= spec_.max_entries; ++round) {
    abi::Attr attr{};
    attr.classic.batch = {round > 0 ? address_of(token.data()) : 0,
                          address_of(token.data()),
                          address_of(keys.data()),
                          address_of(values.data()),
                          room,
                          static_cast<u32>(map_.fd()),
                          flags};
    outcome = bpf(command, attr);
    const u32 count = attr.classic.batch.count;
    if (!is_hashed()) transcript_.observe("count and token", std::to_string(count) + hex(token));
    for (u32 index = 0; (outcome.ok() || outcome.error == ENOENT) && index < count; ++index) {
      const u8* value = values.data() + index * step;
      CHECK(entries
                .insert(hex(ByteView(keys).subspan(index * spec_.key_size, spec_.key_size)) + "=" +
                        shown({value, value + step}))
                .second);
    }
    if (room == 0) break;
  }
  observe("batches " + std::to_string(command), {}, flags, outcome);
  transcript_.observe("entries", joined(entries));
}

void Sequence::step() {
  const u32 choice = dice_.below(100);
  if (choice < 45) {
    const Bytes key = random_key();
    const u64 flags = random_flags();
    const Bytes value = random_value(flags);
    const u8* key_address = address(key);
    observe("update", key, flags, update(map_, key_address, address(value), flags));
  } else if (choice < 55) {
    const Bytes key = random_key();
    observe("delete", key, 0, erase(map_, address(key)));
  } else if (choice < 80) {
    read_one(choice >= 73);
  } else if (choice < 88) {
    step_key();
  } else if (choice < 96) {
    change_batch(choice < 93 ? BPF_MAP_UPDATE_BATCH : BPF_MAP_DELETE_BATCH);
  } else {
    const bool erases = dice_.one_in(spec_.max_entries < 100 ? 3 : 300);
    read_batches(erases ? BPF_MAP_LOOKUP_AND_DELETE_BATCH : BPF_MAP_LOOKUP_BATCH);
  }
}

void Sequence::observe_contents() {
  std::set<std::string> entries;
  Bytes key(spec_.key_size);
  Bytes value(value_size(0));
  while (!key.empty() && next_key(map_, entries.empty() ? nullptr : key.data(), key.data()).ok()) {
    const Outcome outcome = lookup(map_, key, value.data());
    REQUIRE(entries.insert(hex(key) + "=" + (outcome.ok() ? shown(value) : "none")).second);
  }
  transcript_.observe("contents", joined(entries));
}

void Sequence::run(int steps) {
  const u64 scale = number_from_environment("COMPAT_MAP_SCALE", 1);
  for (u64 done = 0; done < steps * scale; done += 20) {
    // An LRU map keeps lists for each CPU.
    const OnCpu cpu(dice_.below(std::min(xb::possible_cpus(), 2U)));
    for (int count = 0; count < 20; ++count) step();
  }
  observe_contents();
}

}  // namespace compat
