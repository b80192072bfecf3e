#pragma once

#include "base/channel.hpp"
#include "broker/state/vault.hpp"

namespace xb::broker {

// What a broker gets from the supervisor when it starts.
struct Inheritance : supervision::Welcome {
  Vault::Records records;
};

// The broker's channel to the supervisor, which holds its records. No call waits for an answer.
class SupervisorLink final : public RecordStore {
 public:
  Result<Inheritance> connect();

  Result<> put(supervision::Record record) override { return send(std::move(record)); }
  Result<> erase(const std::string& key) override { return send(supervision::Forget{key}); }
  Result<> send(const supervision::BrokerMessage& message) const { return channel_.send(message); }

 private:
  Channel channel_;
};

}  // namespace xb::broker
