#pragma once

#include "broker/map_types/reference_elements.hpp"
#include "broker/map_types/row.hpp"

namespace xb::broker {

inline Result<> check_redirect_map(const MapShape& shape, u32 allowed_flags) {
  TRY(check_indexed(shape, allowed_flags));
  return require_that(shape.value_size == sizeof(u32) || shape.value_size == 2 * sizeof(u32));
}

// What devmaps and cpumaps share: a value is a target, and perhaps a program's fd.
class RedirectElements : public ReferenceElements {
 public:
  using ReferenceElements::ReferenceElements;

  // In an array, an element that is empty already is no error.
  Result<> erase(const u8* key) override {
    Result<> erased = ReferenceElements::erase(key);
    if (structure_of(shape()) != runtime::Structure::array) return erased;
    return require_that(erased || erased.error().code != E2BIG);
  }

 protected:
  [[nodiscard]] Result<> check_array_update(const u8* key) const {
    TRY(require_that(flags() <= BPF_EXIST));
    TRY(check_index(key));
    return require_that(flags() != BPF_NOEXIST, EEXIST);
  }
  // 0 and below mean none.
  [[nodiscard]] i32 program_fd_in(const u8* value) const {
    return value_size() > sizeof(u32) ? static_cast<i32>(number_in(value + sizeof(u32))) : 0;
  }
  Result<std::shared_ptr<Program>> program_in(const u8* value, u32 attach_type) {
    if (program_fd_in(value) <= 0) return nullptr;
    auto program = request_.object<Program>(program_fd_in(value));
    if (!program) return fail(attach_type == BPF_XDP_DEVMAP ? EINVAL : program.error().code);
    TRY(require_that((*program)->type() == BPF_PROG_TYPE_XDP &&
                     (*program)->expected_attach_type() == attach_type));
    TRY(enter(**program));
    return program;
  }
};

}  // namespace xb::broker
