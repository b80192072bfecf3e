#include "broker/programs/btf.hpp"

#include <bpf/btf.h>

#include "broker/objects/registry.hpp"
#include "broker/supervisor/vault.hpp"

namespace xb::broker {
namespace {

struct BtfRecord {
  u32 id = 0;
  Bytes blob;
  XB_WIRE_FIELDS(id, blob)
};

}  // namespace

Btf::Btf(Broker& broker, ObjectId id, Bytes blob)
    : Object(broker, std::move(id)),
      blob_(std::make_shared<const Bytes>(std::move(blob))),
      types_(::btf__new(blob_->data(), blob_->size())) {}

Btf::~Btf() { ::btf__free(types_); }

Result<std::shared_ptr<Btf>> Btf::create(Broker& broker, Bytes blob) {
  auto btf = std::make_unique<Btf>(broker, TRY(broker.registry->new_id(kKind)), std::move(blob));
  TRY(broker.vault->keep(btf->record_key(), BtfRecord{btf->id(), *btf->blob()}));
  return broker.registry->adopt(std::move(btf));
}

Result<std::vector<std::shared_ptr<Btf>>> Btf::restore_all(Broker& broker) {
  std::vector<std::shared_ptr<Btf>> all;
  for (BtfRecord& record : TRY(broker.vault->take_inherited<BtfRecord>(record_prefix(kKind)))) {
    all.push_back(broker.registry->adopt(std::make_unique<Btf>(
        broker, broker.registry->inherited_id(kKind, record.id), std::move(record.blob))));
  }
  return all;
}

std::string Btf::fdinfo() const { return fmt::format("btf_id:\t{}\n", id()); }

}  // namespace xb::broker
