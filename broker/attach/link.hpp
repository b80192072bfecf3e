#pragma once

#include "base/linux_bpf.hpp"
#include "broker/programs/program.hpp"

namespace xb::broker {

// An attachment that lasts as long as the object does.
class Link : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::link;

  using Object::Object;

  // Its type, program id and the fields of its type.
  [[nodiscard]] virtual bpf_link_info info() const = 0;
  // BPF_LINK_UPDATE, where `expected` may be null, and BPF_LINK_DETACH. Not every type has them.
  virtual Result<> update(const std::shared_ptr<Program>& /*program*/,
                          const std::shared_ptr<Program>& /*expected*/) {
    return fail(EINVAL);
  }
  virtual Result<> detach() { return fail(EOPNOTSUPP); }
};

}  // namespace xb::broker
