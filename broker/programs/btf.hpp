#pragma once

#include "broker/objects/object.hpp"
#include "broker/verify/verifier.hpp"

struct btf;

namespace xb::broker {

// A BTF blob that the verifier has accepted.
class Btf : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::btf;

  static Result<std::shared_ptr<Btf>> create(Broker& broker, Bytes blob);
  static Result<std::vector<std::shared_ptr<Btf>>> restore_all(Broker& broker);

  Btf(Broker& broker, ObjectId id, Bytes blob);
  ~Btf() override;

  [[nodiscard]] const BtfBlob& blob() const { return blob_; }
  // For libbpf's btf__ functions. Null if libbpf cannot read the blob.
  [[nodiscard]] const ::btf* types() const { return types_; }
  [[nodiscard]] std::string fdinfo() const override;

 private:
  BtfBlob blob_;
  ::btf* types_;
};

}  // namespace xb::broker
