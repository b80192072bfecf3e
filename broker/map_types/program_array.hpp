#pragma once

#include "broker/map_types/reference_elements.hpp"
#include "broker/map_types/row.hpp"

namespace xb::broker {

struct TailCallElements : ReferenceElements {
  using ReferenceElements::ReferenceElements;

  Result<> set(const u8* key, const u8* value) override {
    TRY(require_that(flags() == BPF_ANY));
    TRY(check_index(key));
    const std::shared_ptr<Program> program = TRY(request_.object<Program>(number_in(value)));
    TRY(require_that(program->type() != BPF_PROG_TYPE_EXT));
    TRY(enter(*program));
    TRY(require_that(program->replacements().empty(), EBUSY));
    return store(key, {.object = program}, BPF_ANY);
  }
};

constexpr MapTypeRow kProgramArrayType(
    {BPF_MAP_TYPE_PROG_ARRAY, "prog_array", kAnyone, KeyBtf::any, Holds::programs},
    {.can_be_inner = false, .binds_its_users = true, .is_printable = true}, check_fd_array,
    open_as<TailCallElements>);

}  // namespace xb::broker
