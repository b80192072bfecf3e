#include "broker/supervisor/vault.hpp"

#include "base/log.hpp"
#include "broker/supervisor/messages.hpp"

namespace xb::broker {

using supervision::BrokerMessage;

Result<> Vault::keep_message(const std::string& key, Message record) {
  return supervisor_.send(
      BrokerMessage(supervision::Record{key, std::move(record.bytes), std::move(record.fds)}));
}

void Vault::forget(const std::string& key) {
  {
    const std::lock_guard lock(mutex_);
    inherited_.erase(key);
  }
  const Result<> sent = supervisor_.send(BrokerMessage(supervision::Forget{key}));
  if (!sent) log::error("the vault still holds {}: {}", key, sent.error().text());
}

void Vault::flush() {
  const std::lock_guard lock(flushing_);
  const Result<Done> answer = supervisor_.call(BrokerMessage(supervision::Flush{}));
  if (!answer) log::error("the supervisor does not answer: {}", answer.error().text());
}

std::vector<Message> Vault::take_messages(std::string_view prefix) {
  const std::lock_guard lock(mutex_);
  std::vector<Message> messages;
  auto record = inherited_.lower_bound(prefix);
  while (record != inherited_.end() && record->first.starts_with(prefix)) {
    messages.push_back(std::move(record->second));
    record = inherited_.erase(record);
  }
  return messages;
}

}  // namespace xb::broker
