#pragma once

#include <span>
#include <string_view>

#include "runtime/own_memory.hpp"

namespace xb::runtime {

constexpr size_t kMaxFormatArguments = 12;

// The printf dialect of bpf_snprintf and bpf_trace_printk. Writes as much as fits, with a NUL, and
// returns the whole text's length; or writes nothing and returns a negative errno.
i64 format_text(std::span<char> out, std::string_view format, std::span<const u64> arguments,
                const OwnMemory& memory);

}  // namespace xb::runtime
