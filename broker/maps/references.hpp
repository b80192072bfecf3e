#pragma once

#include <map>
#include <mutex>

#include "base/bytes.hpp"
#include "broker/network/namespace.hpp"
#include "broker/objects/object.hpp"
#include "runtime/maps/map.hpp"

namespace xb::broker {

// What one element names, and so keeps alive.
struct ElementTarget {
  std::shared_ptr<Object> object;  // An inner map or a program.
  InterfaceRef interface;          // A devmap's.
  std::shared_ptr<void> egress;
  u32 queue_size = 0;  // A cpumap's.
};

bool holds_references(const runtime::MapShape& shape);

// The elements of a map of maps, programs, interfaces or CPUs. The map's memory holds their ids,
// and is all that a new broker needs, but for the namespaces of a devmap's interfaces.
class ElementReferences {
 public:
  ElementReferences(Broker& broker, const runtime::Map& map) : broker_(broker), map_(map) {}
  ~ElementReferences();

  Result<> restore();

  // These return what the element named before, which a running program may still be using.
  Result<ElementTarget> store(ByteView key, ElementTarget target, u64 flags);
  Result<ElementTarget> erase(ByteView key);

  void clear();
  void forget(const InterfaceRef& interface);

 private:
  struct UsedNetwork {
    SharedFd fd;
    u32 elements = 0;
  };
  using Networks = std::map<u64, std::shared_ptr<NetworkNamespace>>;

  [[nodiscard]] std::string networks_key() const;
  Result<> count_network(const ElementTarget& target, int change);
  ElementTarget take_out(const Bytes& key);
  Result<ElementTarget> find_target(const Bytes& key, const Networks& networks) const;

  Broker& broker_;
  const runtime::Map& map_;
  std::mutex mutex_;
  std::map<Bytes, ElementTarget> targets_;
  std::map<u64, UsedNetwork> networks_;
};

// A port that cannot be opened costs the element only its fast way out.
std::shared_ptr<void> hold_egress_if_possible(Broker& broker, const InterfaceRef& interface);

}  // namespace xb::broker
