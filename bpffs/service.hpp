#pragma once

#include "base/channel.hpp"
#include "bpffs/object_files.hpp"
#include "bpffs/pin_files.hpp"

namespace xb::bpffs {

// What the server's thread does: it serves every FUSE connection and the broker, and waits for
// none of them.
class Service {
 public:
  // Each message on `new_brokers` is a channel to the next broker.
  static Result<std::unique_ptr<Service>> create(Channel new_brokers);

  [[nodiscard]] int default_mount() const { return welcome_.default_mount->get(); }

  // Returns when `new_brokers` closes.
  void run();

 private:
  static constexpr size_t kMaxMounts = 4096;

  Service();
  Result<> mount_all();
  void serve_connections();
  void serve_broker();

  Result<Welcome> handle(const Hello& request);
  Result<std::vector<ObjectRef>> handle(const TakeReleased& request);
  Result<SharedFd> handle(const CreateMount& request);
  Result<bool> handle(const IsBpffs& request);
  Result<> handle(const Pin& request);
  Result<ObjectRef> handle(const FindPin& request);
  Result<bool> handle(const BackWithMemory& request);
  Result<> handle(const WakePollers& request);
  Result<std::vector<Question>> handle(const TakeQuestions& request);
  Result<> handle(const Answer& request);

  Result<> watch(const Connection& connection) const;

  Channel new_brokers_;
  Channel broker_;
  Fd connections_;  // An epoll set, by device.
  Bytes buffer_;
  Welcome welcome_;
  References references_;
  Questions questions_;
  ObjectFiles object_files_;
  std::unordered_map<dev_t, std::unique_ptr<PinFiles>> mounts_;
};

}  // namespace xb::bpffs
