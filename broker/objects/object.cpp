#include "broker/objects/object.hpp"

#include "broker/objects/registry.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/supervisor/vault.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {

ObjectId::~ObjectId() {
  if (registry_ != nullptr) registry_->release_id(kind_, id_);
}

Object::~Object() {
  broker_.vault->forget(record_key());
  broker_.publisher->withdraw(kind(), id());
  broker_.tenants->release(kind(), id());
}

std::string Object::record_key() const { return record_prefix(kind()) + std::to_string(id()); }

std::string record_prefix(ObjectKind kind) {
  constexpr const char* kPrefixes[kObjectKinds] = {"map/", "program/", "btf/", "link/", "stats/"};
  return kPrefixes[static_cast<u32>(kind)];
}

}  // namespace xb::broker
