#pragma once

#include <bpf/btf.h>

#include "broker/objects/object.hpp"

namespace xb::broker {

using BtfBlob = std::shared_ptr<const Bytes>;

// A BTF blob that the verifier has accepted.
class Btf : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::btf;

  struct Record {
    static constexpr RecordType kType{"btf", 1};
    u32 id = 0;
    Bytes blob;
    XB_WIRE_FIELDS(id, blob)
  };

  Btf(const Identity& identity, Record record)
      : Object(identity),
        blob_(std::make_shared<const Bytes>(std::move(record.blob))),
        types_(::btf__new(blob_->data(), blob_->size())) {}
  ~Btf() override { ::btf__free(types_); }

  [[nodiscard]] Record record() const { return {id(), *blob_}; }
  [[nodiscard]] const BtfBlob& blob() const { return blob_; }
  // For libbpf's btf__ functions. Null if libbpf cannot read the blob.
  [[nodiscard]] const ::btf* types() const { return types_; }
  [[nodiscard]] u64 charged_bytes() const override { return blob_->size(); }
  [[nodiscard]] std::string fdinfo() const override { return fmt::format("btf_id:\t{}\n", id()); }

 private:
  BtfBlob blob_;
  ::btf* types_;
};

}  // namespace xb::broker
