#include "broker/attach/extension_link.hpp"

namespace xb::broker {

Result<std::shared_ptr<ExtensionLink>> ExtensionLink::create(Registry& registry,
                                                             Publisher& publisher, Record record) {
  auto link = TRY(registry.create<ExtensionLink>(record, publisher));
  TRY(publisher.add_extensions(*link->target_));
  link->extension_->release_load_target();
  return link;
}

Result<> ExtensionLink::open() {
  extension_ = registry().find<Program>(record_.extension_id);
  auto target = registry().find<Program>(record_.target_id);
  if (!extension_ || !target) return fail(ESTALE);
  TRY(target->replace_function(record_.function, extension_));
  target_ = std::move(target);
  return {};
}

// The record goes first, or a broker could inherit two links for one function.
ExtensionLink::~ExtensionLink() {
  if (!target_) return;
  vault().forget(Record::kType, id());
  target_->restore_function(record_.function);
  publisher_.drop_extensions(*target_);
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

}  // namespace xb::broker
