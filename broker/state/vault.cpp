#include "broker/state/vault.hpp"

#include "base/log.hpp"

namespace xb::broker {
namespace {

std::string full_key(const RecordType& type, const std::string& key) {
  return fmt::format("{}/{}", type.name, key);
}

}  // namespace

Result<> Vault::put(const RecordType& type, const std::string& key, Message message) {
  return store_.put(
      {full_key(type, key), type.version, std::move(message.bytes), std::move(message.fds)});
}

void Vault::forget(const RecordType& type, const std::string& key) {
  const Result<> erased = store_.erase(full_key(type, key));
  if (!erased) log::error("cannot forget {}: {}", full_key(type, key), erased.error().text());
}

Result<std::map<std::string, Message>> Vault::take(const RecordType& type) {
  const std::string prefix = full_key(type, "");
  std::map<std::string, Message> messages;
  auto next = inherited_.lower_bound(prefix);
  for (; next != inherited_.end() && next->first.starts_with(prefix);
       next = inherited_.erase(next)) {
    auto& [key, record] = *next;
    if (record.version != type.version) {
      return fail(EUCLEAN, "record {} has version {}, and this broker reads version {}", key,
                  record.version, type.version);
    }
    messages[key.substr(prefix.size())] = {std::move(record.bytes), std::move(record.fds)};
  }
  return messages;
}

Failure Vault::malformed(const RecordType& type, const std::string& key) {
  return fail(EUCLEAN, "record {} is malformed", full_key(type, key));
}

Result<SharedFd> Vault::lasting_memory(const RecordType& type, u64 size) {
  if (const auto inherited = TRY(take(type)); !inherited.empty()) {
    SharedFd memory = decode<SharedFd>(inherited.begin()->second).value_or(nullptr);
    if (memory && ::lseek(memory->get(), 0, SEEK_END) == static_cast<off_t>(size)) return memory;
    return malformed(type, "");
  }
  SharedFd memory = share(TRY(create_memory(size)));
  TRY(put(type, "", encode(memory)));
  return memory;
}

bool Vault::has_inherited(const RecordType& type) const {
  const std::string prefix = full_key(type, "");
  const auto next = inherited_.lower_bound(prefix);
  return next != inherited_.end() && next->first.starts_with(prefix);
}

Result<> Vault::check_all_restored() const {
  if (inherited_.empty()) return {};
  return fail(EUCLEAN, "record {} is of a type that this broker does not know",
              inherited_.begin()->first);
}

}  // namespace xb::broker
