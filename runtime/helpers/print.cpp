#include <algorithm>
#include <cerrno>
#include <cstring>

#include "runtime/helpers/format.hpp"
#include "runtime/helpers/helpers.hpp"
#include "runtime/streams/trace.hpp"

namespace xb::runtime {
namespace {

constexpr size_t kMaxTraceLine = 1024;

bool is_argument_array(const u64* arguments, u32 size) {
  return size % sizeof(u64) == 0 && size / sizeof(u64) <= kMaxFormatArguments &&
         (size == 0 || arguments != nullptr);
}

i64 trace(Execution* execution, const void* caller, const char* format, u32 format_size,
          const u64* arguments, u32 arguments_size) {
  const size_t format_length = strnlen(format, format_size);
  if (!is_argument_array(arguments, arguments_size) || format_length == format_size) return -EINVAL;
  char line[kMaxTraceLine];
  const i64 length = format_text(line, {format, format_length},
                                 {arguments, arguments_size / sizeof(u64)}, {*execution, caller});
  if (length >= 0) write_trace(*execution, line);
  return length;
}

}  // namespace

i64 xb_snprintf(Execution* execution, char* to, u32 size, const char* format, const u64* arguments,
                u32 arguments_size) {
  if (!is_argument_array(arguments, arguments_size)) return -EINVAL;
  const i64 length = format_text({to, size}, format, {arguments, arguments_size / sizeof(u64)},
                                 {*execution, __builtin_return_address(0)});
  return length < 0 ? length : length + 1;
}

i64 xb_trace_vprintk(Execution* execution, const char* format, u32 format_size,
                     const u64* arguments, u32 arguments_size) {
  return trace(execution, __builtin_return_address(0), format, format_size, arguments,
               arguments_size);
}

i64 xb_trace_printk(Execution* execution, const char* format, u32 format_size, u64 first,
                    u64 second, u64 third) {
  const u64 arguments[] = {first, second, third};
  return trace(execution, __builtin_return_address(0), format, format_size, arguments,
               sizeof(arguments));
}

}  // namespace xb::runtime
