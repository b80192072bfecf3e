#pragma once

#include "base/linux_bpf.hpp"
#include "broker/objects/object.hpp"

namespace xb::broker {

class Program;

// An attachment that lasts as long as the object does.
class Link : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::link;

  // Its type, program id and the fields of its type.
  [[nodiscard]] virtual bpf_link_info info() const = 0;
  // BPF_LINK_UPDATE; `expected` may be null.
  virtual Result<> update(const std::shared_ptr<Program>& program,
                          const std::shared_ptr<Program>& expected) = 0;
  // BPF_LINK_DETACH.
  virtual Result<> detach() = 0;

 protected:
  using Object::Object;
};

}  // namespace xb::broker
