#pragma once

#include <optional>
#include <string>

#include "compat-tests/support/frames.hpp"
#include "compat-tests/support/host.hpp"

namespace compat {

// A new network namespace with `lo` up. It ends when its last user does.
class NetworkNamespace {
 public:
  NetworkNamespace();

  // Keeps the calling thread in the namespace while it lives.
  class Visit {
   public:
    explicit Visit(const NetworkNamespace& where);
    Visit(const Visit&) = delete;
    ~Visit();

   private:
    Handle home_;
  };

  // As shell(), inside.
  std::string run(const std::string& command) const;
  // For `ip link set DEV netns PATH`.
  [[nodiscard]] std::string path() const;
  [[nodiscard]] int fd() const { return fd_; }

 private:
  Handle fd_;
};

// Sends and receives whole frames on an interface of the current namespace. It does not receive
// what leaves by that interface.
class RawSocket {
 public:
  explicit RawSocket(const std::string& interface, u16 ether_type = kTestEtherType);
  RawSocket(const NetworkNamespace& where, const std::string& interface,
            u16 ether_type = kTestEtherType);

  void send(ByteView frame) const;
  // To show that a frame was dropped, send another that passes and receive that one first.
  [[nodiscard]] std::optional<Bytes> receive(std::chrono::milliseconds limit = 10s) const;
  [[nodiscard]] int fd() const { return socket_; }

 private:
  Handle socket_;
};

struct VethSpec {
  u32 mtu = 1500;
  u32 queues = 1;
};

// Two namespaces joined by a veth pair: v0 (10.0.0.1/24) in `host`, where the calling thread stays
// while this lives, and v1 (10.0.0.2/24) in `peer`. IPv6 is off, so the link is silent. v1 has GRO
// on, without which the kernel's XDP_TX and redirects cannot reach it.
class VethPair {
 public:
  explicit VethPair(const VethSpec& spec = {});

  [[nodiscard]] int ifindex() const { return ifindex_; }  // Of v0.
  [[nodiscard]] RawSocket host_socket(u16 ether_type = kTestEtherType) const;
  [[nodiscard]] RawSocket peer_socket(u16 ether_type = kTestEtherType) const;

  NetworkNamespace host;
  NetworkNamespace peer;

 private:
  NetworkNamespace::Visit visit_{host};
  int ifindex_ = 0;
};

// In the current namespace. Throws if there is no such interface.
int ifindex_of(const std::string& interface);

}  // namespace compat
