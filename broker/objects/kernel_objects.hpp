#pragma once

#include "broker/objects/object.hpp"

// The real kernel's maps, programs, BTF and links, reached with our own privilege.
namespace xb::broker {

// EINVAL if the file is no object of the kernel's.
Result<ObjectKey> identify_kernel_object(const Fd& file);
Result<Fd> open_kernel_object(ObjectKey key, Access access = Access::read_write);
// The lowest id above `id`, or 0.
u32 next_kernel_id(ObjectKind kind, u32 id);
inline bool kernel_has(ObjectKey key) {
  return next_kernel_id(key.first, key.second - 1) == key.second;
}

// What a pin in our bpffs holds, if its object is the kernel's alone.
class KernelPin : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::kernel_pin;

  struct Record {
    static constexpr RecordType kType{"kernel-pin", 1};
    u32 id = 0;
    SharedFd file;
    XB_WIRE_FIELDS(id, file)
  };

  KernelPin(const Identity& identity, Record record)
      : Object(identity), record_(std::move(record)) {}

  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] std::string fdinfo() const override { return {}; }

 private:
  Record record_;
};

}  // namespace xb::broker
