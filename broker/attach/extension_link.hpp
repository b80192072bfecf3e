#pragma once

#include "broker/attach/link.hpp"
#include "broker/publish/publisher.hpp"

namespace xb::broker {

// Runs an extension in place of one function of its target (freplace). The kernel knows of
// neither.
class ExtensionLink : public Link {
 public:
  struct Record {
    static constexpr RecordType kType{"extension-link", 1};
    u32 id = 0;
    u32 extension_id = 0;
    u32 target_id = 0;
    u32 target_btf_id = 0;
    u32 function = 0;  // Its first instruction.
    XB_WIRE_FIELDS(id, extension_id, target_id, target_btf_id, function)
  };

  // Returns once the extension runs, if its target is published. It may compile.
  static Result<std::shared_ptr<ExtensionLink>> create(Registry& registry, Publisher& publisher,
                                                       Record record);

  ExtensionLink(const Identity& identity, const Record& record, Publisher& publisher)
      : Link(identity), record_(record), publisher_(publisher) {}
  ~ExtensionLink() override;
  Result<> open() override;
  [[nodiscard]] const Record& record() const { return record_; }

  [[nodiscard]] bpf_link_info info() const override;
  [[nodiscard]] std::string fdinfo() const override;

 private:
  Record record_;
  Publisher& publisher_;
  std::shared_ptr<Program> extension_;
  std::shared_ptr<Program> target_;  // Null until it has replaced the function.
};

}  // namespace xb::broker
