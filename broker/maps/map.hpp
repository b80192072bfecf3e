#pragma once

#include "broker/objects/object.hpp"
#include "broker/verify/verifier.hpp"
#include "protocol/objects.hpp"

namespace xb::broker {

class Btf;
class Program;

class Map : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::map;

  // The predecessor's maps. BTF is restored by then.
  static Result<std::vector<std::shared_ptr<Map>>> restore_all(Broker& broker);
  // Holds the maps, programs and ports that its elements name, once those are restored too.
  Result<> restore_references();

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const runtime::Map& view() const;
  [[nodiscard]] const runtime::MapShape& shape() const { return view().shape; }
  [[nodiscard]] const SharedFd& memory() const;
  [[nodiscard]] bool is_frozen() const;

  // All that a verdict on a program may rest on.
  [[nodiscard]] MapDescription describe() const;

  // A program array belongs to the first kind of program that uses or enters it. EINVAL if
  // `program` is of another type, or differs in frags or attach type. Other maps admit any.
  Result<> admit(const Program& program);

  // What `cat` of its pin prints; EIO if the kernel would not print it.
  [[nodiscard]] Result<std::string> print() const;

  [[nodiscard]] std::string fdinfo() const override;
  void on_last_user_reference() override;
};

}  // namespace xb::broker
