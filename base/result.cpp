#include "base/result.hpp"

#include <system_error>

namespace xb {

std::string Error::text() const {
  return why.empty() ? std::generic_category().message(code) : why;
}

Failure fail(int code) { return Failure(Error{code, {}}); }

Failure fail(Error error) { return Failure(std::move(error)); }

Failure fail_formatted(int code, bool append_errno_text, fmt::string_view format,
                       fmt::format_args args) {
  std::string why = fmt::vformat(format, args);
  if (append_errno_text) why += ": " + std::generic_category().message(code);
  return Failure(Error{code, std::move(why)});
}

}  // namespace xb
