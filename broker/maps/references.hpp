#pragma once

#include <map>

#include "base/bytes.hpp"
#include "broker/maps/type.hpp"
#include "broker/network/namespace.hpp"
#include "broker/objects/registry.hpp"
#include "runtime/maps/map.hpp"

namespace xb::broker {

// What one element names, and so keeps alive.
struct ElementTarget {
  std::shared_ptr<Object> object;  // An inner map or a program.
  InterfaceRef interface;          // A devmap's.
  std::shared_ptr<void> egress;
  u32 queue_size = 0;  // A cpumap's.
};

using NetworksById = std::map<u64, std::shared_ptr<NetworkNamespace>>;
using HoldEgress = std::function<std::shared_ptr<void>(const InterfaceRef&)>;

// The elements of a map of maps, programs, interfaces or CPUs. The map's memory holds their ids,
// and is all that a new broker needs, but for the namespaces of a devmap's interfaces.
class ElementReferences {
 public:
  struct Record {
    static constexpr RecordType kType{"map-networks", 1};
    u32 id = 0;  // The map's.
    std::vector<SharedFd> networks;

    XB_WIRE_FIELDS(id, networks)
  };

  ElementReferences(Vault& vault, const MapType& type, const runtime::Map& map)
      : vault_(vault), type_(type), map_(map) {}
  ~ElementReferences();

  Result<> restore(const Registry& registry, const NetworksById& networks,
                   const HoldEgress& hold_egress);

  // These return what the element named before, which a running program may still be using.
  Result<ElementTarget> store(ByteView key, ElementTarget target, u64 flags);
  Result<ElementTarget> erase(ByteView key);

  // The maps or programs that elements name. Null for an element that names none.
  [[nodiscard]] std::vector<std::shared_ptr<Object>> objects() const;
  [[nodiscard]] std::shared_ptr<Object> object_at(ByteView key) const;

  void clear();
  void forget(const InterfaceRef& interface);

 private:
  struct UsedNetwork {
    SharedFd fd;
    u32 elements = 0;
  };

  Result<> count_network(const ElementTarget& target, int change);
  ElementTarget take_out(const Bytes& key);
  Result<ElementTarget> find_target(const Bytes& key, const Registry& registry,
                                    const NetworksById& networks) const;

  Vault& vault_;
  const MapType& type_;
  const runtime::Map& map_;
  mutable Mutex mutex_{Rank::table};
  std::map<Bytes, ElementTarget> targets_;
  std::map<u64, UsedNetwork> networks_;
};

}  // namespace xb::broker
