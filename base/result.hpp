#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace xb {

// An errno for the caller, and the cause for a person. `why` is empty for routine failures.
struct Error {
  int code = 0;
  std::string why;

  // `why`, or the errno's text where there is none.
  [[nodiscard]] std::string text() const;
};

template <typename T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

Failure fail(int code);
Failure fail(Error error);
Failure fail_formatted(int code, bool append_errno_text, fmt::string_view format,
                       fmt::format_args args);

template <typename... Args>
Failure fail(int code, fmt::format_string<Args...> format, const Args&... args) {
  return fail_formatted(code, false, format, fmt::make_format_args(args...));
}

// Fails with the current errno, as "what: its text".
template <typename... Args>
Failure fail_errno(fmt::format_string<Args...> what, const Args&... args) {
  return fail_formatted(errno, true, what, fmt::make_format_args(args...));
}

// Turns a system call's -1 into a failure.
template <typename T>
Result<T> checked(T returned, const char* what) {
  if (returned < 0) return fail_errno("{}", what);
  return returned;
}

namespace detail {
template <typename T>
T unwrap(Result<T>&& result) {
  return std::move(*result);
}
inline void unwrap(Result<void>&& /*result*/) {}
}  // namespace detail

}  // namespace xb

// Yields the value of a Result, or returns its error from the enclosing function.
#define TRY(...)                                                   \
  ({                                                               \
    auto xb_tried = (__VA_ARGS__);                                 \
    if (!xb_tried) return ::xb::fail(std::move(xb_tried.error())); \
    ::xb::detail::unwrap(std::move(xb_tried));                     \
  })
