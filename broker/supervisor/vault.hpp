#pragma once

#include <string_view>

#include "base/channel.hpp"

namespace xb::broker {

// Records, with their fds, that the supervisor holds for the next broker. Each change is atomic,
// and survives from the moment that its call returns. Keep a record before you acknowledge it.
class Vault {
 public:
  template <typename T>
  Result<> keep(const std::string& key, const T& record) {
    return keep_message(key, encode(record));
  }
  void forget(const std::string& key);

  // The predecessor's records whose keys start with `prefix`. They stay in the vault, and this
  // process gets them once.
  template <typename T>
  Result<std::vector<T>> take_inherited(std::string_view prefix) {
    std::vector<T> records;
    for (const Message& message : take_messages(prefix)) records.push_back(TRY(decode<T>(message)));
    return records;
  }

 private:
  Result<> keep_message(const std::string& key, const Message& record);
  std::vector<Message> take_messages(std::string_view prefix);
};

}  // namespace xb::broker
