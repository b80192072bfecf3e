#pragma once

#include <fmt/format.h>

#include <functional>
#include <map>

#include "base/wire.hpp"

namespace xb::broker {

// Each struct that is kept has a `kType`, an `id` or `key()` that tells it from others of the type,
// and its XB_WIRE_FIELDS. Any change to those fields needs a new version.
struct RecordType {
  const char* name;
  u32 version;
};

struct RawRecord {
  std::string key;
  u32 version = 0;
  Bytes bytes;
  std::vector<SharedFd> fds;
};

// Where records outlive this process. Each change is atomic, and survives once its call returns. An
// fd whose file is lost by then comes back null.
class RecordStore {
 public:
  virtual ~RecordStore() = default;
  virtual Result<> put(RawRecord record) = 0;
  virtual Result<> erase(const std::string& key) = 0;
  // Zeroed. Unlike a memfd, it outlives every process once a record names it.
  virtual Result<Fd> create_memory(u64 size) = 0;
};

// The one way in which a part keeps its state for the next broker. Keep a record before you
// acknowledge what it says. Only one thread restores.
class Vault {
 public:
  using Records = std::map<std::string, RawRecord>;

  Vault(RecordStore& store, Records inherited) : store_(store), inherited_(std::move(inherited)) {}

  // Replaces any record with that key.
  template <typename T>
  Result<> keep(const T& record) {
    return put(T::kType, key_of(record), encode(record));
  }

  void forget(const RecordType& type, const std::string& key);
  void forget(const RecordType& type, u64 key) { forget(type, std::to_string(key)); }

  // Passes each of the predecessor's records of this type to `use`, once. If that gives ESTALE,
  // what the record is about has gone, and it is forgotten.
  template <typename T>
  Result<> restore(const std::function<Result<>(T)>& use) {
    for (const auto& [key, message] : TRY(take(T::kType))) {
      Result<T> record = decode<T>(message);
      if (!record || key_of(*record) != key) return malformed(T::kType, key);
      const Result<> used = use(std::move(*record));
      if (!used && used.error().code != ESTALE) return fail(used.error());
      if (!used) forget(T::kType, key);
    }
    return {};
  }

  // For a record to name.
  Result<Fd> create_memory(u64 size) { return store_.create_memory(size); }
  // The predecessor's shared memory of this type, or else new, zeroed memory.
  Result<SharedFd> lasting_memory(const RecordType& type, u64 size);

  [[nodiscard]] bool has_inherited(const RecordType& type) const;
  // Fails if a record is left, since going on would silently drop what it stands for.
  [[nodiscard]] Result<> check_all_restored() const;

 private:
  static std::string key_of(const auto& record) {
    if constexpr (requires { record.key(); }) {
      return fmt::to_string(record.key());
    } else {
      return std::to_string(record.id);
    }
  }
  Result<> put(const RecordType& type, const std::string& key, Message message);
  Result<std::map<std::string, Message>> take(const RecordType& type);
  static Failure malformed(const RecordType& type, const std::string& key);

  RecordStore& store_;
  Records inherited_;
};

}  // namespace xb::broker
