#include "broker/programs/extension_link.hpp"

#include "base/log.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/extension_target.hpp"
#include "broker/programs/program.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/supervisor/vault.hpp"

namespace xb::broker {
namespace {

// Apart from the records of XDP links, which have another form.
constexpr std::string_view kExtensionLinkPrefix = "extension-link/";

std::string extension_link_key(u32 id) { return fmt::format("{}{}", kExtensionLinkPrefix, id); }

}  // namespace

ExtensionLink::ExtensionLink(Broker& broker, ObjectId id, const Record& record)
    : Link(broker, std::move(id)),
      record_(record),
      extension_(broker.registry->find<Program>(record.extension_id)),
      target_(broker.registry->find<Program>(record.target_id)) {
  record_.id = this->id();
}

ExtensionLink::~ExtensionLink() {
  broker_.vault->forget(extension_link_key(id()));
  target_->restore_function(record_.function);
  // A target that only we hold is about to go, and not worth compiling.
  if (target_.use_count() > 1) {
    if (const auto refreshed = broker_.publisher->refresh(*target_); !refreshed) {
      log::error("program {} still runs extension {}: {}", target_->id(), extension_->id(),
                 refreshed.error().text());
    }
  }
}

Result<std::shared_ptr<ExtensionLink>> ExtensionLink::create(
    Broker& broker, const std::shared_ptr<Program>& extension,
    const std::shared_ptr<Program>& target, u32 target_btf_id) {
  const u32 function = TRY(find_replaceable_function(*target, target_btf_id, extension->btf().get(),
                                                     extension->record().functions));
  ObjectId id = TRY(broker.registry->new_id(kKind));
  TRY(target->replace_function(function, extension));
  auto link = std::make_unique<ExtensionLink>(
      broker, std::move(id), Record{0, extension->id(), target->id(), target_btf_id, function});
  TRY(broker.vault->keep(extension_link_key(link->id()), link->record_));
  TRY(broker.publisher->refresh(*target));
  extension->release_load_target();
  return broker.registry->adopt(std::move(link));
}

Result<std::vector<std::shared_ptr<ExtensionLink>>> ExtensionLink::restore_all(Broker& broker) {
  std::vector<std::shared_ptr<ExtensionLink>> links;
  for (const Record& record : TRY(broker.vault->take_inherited<Record>(kExtensionLinkPrefix))) {
    const auto extension = broker.registry->find<Program>(record.extension_id);
    const auto target = broker.registry->find<Program>(record.target_id);
    if (!extension || !target || !target->replace_function(record.function, extension)) {
      broker.vault->forget(extension_link_key(record.id));
      continue;
    }
    links.push_back(broker.registry->adopt(std::make_unique<ExtensionLink>(
        broker, broker.registry->inherited_id(kKind, record.id), record)));
  }
  return links;
}

bpf_link_info ExtensionLink::info() const {
  bpf_link_info info{.type = BPF_LINK_TYPE_TRACING, .id = id(), .prog_id = record_.extension_id};
  info.tracing.target_obj_id = record_.target_id;
  info.tracing.target_btf_id = record_.target_btf_id;
  return info;
}

std::string ExtensionLink::fdinfo() const {
  return fmt::format(
      "link_type:\ttracing\nlink_id:\t{}\nprog_tag:\t{}\nprog_id:\t{}\nattach_type:\t0\n"
      "target_obj_id:\t{}\ntarget_btf_id:\t{}\n",
      id(), extension_->tag_text(), record_.extension_id, record_.target_id, record_.target_btf_id);
}

// The kernel's tracing links can do neither.
Result<> ExtensionLink::update(const std::shared_ptr<Program>& /*program*/,
                               const std::shared_ptr<Program>& /*expected*/) {
  return fail(EINVAL);
}

Result<> ExtensionLink::detach() { return fail(EOPNOTSUPP); }

}  // namespace xb::broker
