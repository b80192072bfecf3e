#pragma once

#include "broker/attach/attachments.hpp"
#include "broker/attach/link.hpp"

namespace xb::broker {

// A BPF link of type XDP. Attachments knows its interface; once detached it has only its program.
class XdpLink : public Link {
 public:
  struct Record {
    static constexpr RecordType kType{"xdp-link", 1};
    u32 id = 0;
    u32 program_id = 0;
    XB_WIRE_FIELDS(id, program_id)
  };

  XdpLink(const Identity& identity, Record record, Attachments& attachments)
      : Link(identity),
        attachments_(attachments),
        program_(registry().find<Program>(record.program_id)) {}
  ~XdpLink() override { attachments_.detach_link(id()); }
  Result<> open() override { return program_ ? Result<>() : fail(ESTALE); }
  [[nodiscard]] Record record() const { return {id(), program()->id()}; }

  // Only records it.
  Result<> set_program(const std::shared_ptr<Program>& program);

  [[nodiscard]] bpf_link_info info() const override;
  [[nodiscard]] std::string fdinfo() const override;
  Result<> update(const std::shared_ptr<Program>& program,
                  const std::shared_ptr<Program>& expected) override {
    return attachments_.update_link(*this, program, expected);
  }
  Result<> detach() override {
    attachments_.detach_link(id());
    return {};
  }

 private:
  [[nodiscard]] std::shared_ptr<Program> program() const;

  Attachments& attachments_;
  std::shared_ptr<Program> program_;
};

}  // namespace xb::broker
