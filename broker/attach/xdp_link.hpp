#pragma once

#include <mutex>
#include <vector>

#include "broker/bpf/request.hpp"
#include "broker/objects/link.hpp"

namespace xb::broker {

// A BPF link of type XDP. Attachments knows its interface; once detached it has only its program.
class XdpLink : public Link {
 public:
  static Result<std::vector<std::shared_ptr<Object>>> restore_all(Broker& broker);

  XdpLink(Broker& broker, ObjectId id) : Link(broker, std::move(id)) {}
  ~XdpLink() override;

  // Only records it.
  Result<> set_program(const std::shared_ptr<Program>& program);

  [[nodiscard]] bpf_link_info info() const override;
  [[nodiscard]] std::string fdinfo() const override;
  Result<> update(const std::shared_ptr<Program>& program,
                  const std::shared_ptr<Program>& expected) override;
  Result<> detach() override;

 private:
  [[nodiscard]] std::shared_ptr<Program> program() const;
  [[nodiscard]] u32 interface_index() const;

  mutable std::mutex mutex_;
  std::shared_ptr<Program> program_;
};

// BPF_LINK_CREATE with attach type BPF_XDP, for a program of type XDP.
Result<Reply> create_xdp_link(Request& request, const std::shared_ptr<Program>& program);

}  // namespace xb::broker
