#pragma once

#include <map>
#include <mutex>
#include <string_view>

#include "base/channel.hpp"

namespace xb::broker {

// Records, with their fds, that the supervisor holds for the next broker. Each change is atomic,
// and survives from the moment that its call returns. Keep a record before you acknowledge it.
class Vault {
 public:
  using Records = std::map<std::string, Message, std::less<>>;

  Vault(Channel supervisor, Records inherited)
      : supervisor_(std::move(supervisor)), inherited_(std::move(inherited)) {}

  // Replaces any record with that key. Neither call waits for the supervisor.
  template <typename T>
  Result<> keep(const std::string& key, const T& record) {
    return keep_message(key, encode(record));
  }
  void forget(const std::string& key);

  // Returns once the supervisor has closed the fds of every record forgotten or replaced so far.
  void flush();

  // The predecessor's records whose keys start with `prefix`. They stay in the vault, and this
  // process gets them once.
  template <typename T>
  Result<std::vector<T>> take_inherited(std::string_view prefix) {
    std::vector<T> records;
    for (const Message& message : take_messages(prefix)) records.push_back(TRY(decode<T>(message)));
    return records;
  }

  // What is sent here stays in order with the records.
  [[nodiscard]] const Channel& supervisor() const { return supervisor_; }

 private:
  Result<> keep_message(const std::string& key, Message record);
  std::vector<Message> take_messages(std::string_view prefix);

  Channel supervisor_;
  std::mutex flushing_;
  std::mutex mutex_;
  Records inherited_;
};

}  // namespace xb::broker
