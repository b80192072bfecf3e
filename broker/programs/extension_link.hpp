#pragma once

#include "broker/objects/link.hpp"

namespace xb::broker {

// Runs an extension in place of one function of its target (freplace). The target is compiled
// again to call it; the kernel knows of neither.
class ExtensionLink : public Link {
 public:
  struct Record {
    u32 id = 0;
    u32 extension_id = 0;
    u32 target_id = 0;
    u32 target_btf_id = 0;
    u32 function = 0;  // Its first instruction.
  };

  static Result<std::shared_ptr<ExtensionLink>> create(Broker& broker,
                                                       const std::shared_ptr<Program>& extension,
                                                       const std::shared_ptr<Program>& target,
                                                       u32 target_btf_id);
  // Programs are restored by then.
  static Result<std::vector<std::shared_ptr<ExtensionLink>>> restore_all(Broker& broker);

  ExtensionLink(Broker& broker, ObjectId id, const Record& record);
  ~ExtensionLink() override;

  [[nodiscard]] bpf_link_info info() const override;
  [[nodiscard]] std::string fdinfo() const override;
  Result<> update(const std::shared_ptr<Program>& program,
                  const std::shared_ptr<Program>& expected) override;
  Result<> detach() override;

 private:
  Record record_;
  std::shared_ptr<Program> extension_;
  std::shared_ptr<Program> target_;
};

}  // namespace xb::broker
