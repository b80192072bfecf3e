#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/wire.hpp"

namespace xb::broker {

struct Interface {
  u32 index = 0;
  std::string name;
  std::string kind;  // Such as "veth"; empty for hardware and loopback.
  u32 mtu = 0;
  u32 flags = 0;          // IFF_*
  u16 hardware_type = 0;  // ARPHRD_*
  u8 address[6] = {};
};

// A network namespace that we hold open.
class NetworkNamespace {
 public:
  // Its inode number.
  [[nodiscard]] u64 id() const;
  [[nodiscard]] const SharedFd& fd() const;

  // Runs `work` on the calling thread, inside the namespace.
  Result<> run_inside(const std::function<Result<>()>& work) const;
  // ENODEV if there is none.
  [[nodiscard]] Result<Interface> interface(u32 index) const;
};

// An ifindex means something only within its namespace.
struct InterfaceRef {
  std::shared_ptr<NetworkNamespace> network;
  u32 index = 0;
};

}  // namespace xb::broker
