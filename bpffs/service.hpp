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
  static Result<std::unique_ptr<Service>> create(SavedState saved, Channel new_brokers);

  [[nodiscard]] int default_mount() const { return welcome_.default_mount->get(); }

  // Returns when `new_brokers` closes.
  void run();

 private:
  static constexpr size_t kMaxMounts = 4096;

  explicit Service(SavedState saved);
  Result<> mount_all();
  Result<> restore_mount(const PinFiles::Row& row, PinFiles& default_files);
  std::unique_ptr<PinFiles> new_pin_files(u64 id, const CreateMount& request);
  Result<> serve(std::unique_ptr<PinFiles> files);
  void commit();
  void serve_connections();
  void serve_broker();

  Result<Welcome> handle(const Hello& request);
  Result<std::vector<ObjectRef>> handle(const TakeReleased& request);
  Result<SharedFd> handle(const CreateMount& request);
  Result<SharedFd> handle(const OpenContext& request);
  Result<bool> handle(const IsBpffs& request);
  Result<> handle(const Pin& request);
  Result<ObjectRef> handle(const FindPin& request);
  Result<bool> handle(const BackWithMemory& request);
  Result<> handle(const WakePollers& request);
  Result<std::vector<Question>> handle(const TakeQuestions& request);
  Result<> handle(const Answer& request);

  Result<> watch(const Connection& connection) const;

  SavedState saved_;
  u64 last_mount_id_ = 0;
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
