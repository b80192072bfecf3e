#pragma once

#include <iosfwd>
#include <string>

#include "base/bytes.hpp"
#include "base/linux_bpf.hpp"

namespace compat {

using xb::Bytes, xb::bytes_of, xb::ByteSpan, xb::ByteView, xb::contents_of;
using xb::i16, xb::i32, xb::i64, xb::i8, xb::u16, xb::u32, xb::u64, xb::u8;
using xb::writable_bytes_of, xb::writable_contents_of;
namespace abi = xb::abi;

// What a system call gave: its return value, and its errno or 0.
struct Outcome {
  long value = 0;
  int error = 0;
  std::string log;  // The verifier's, where there is one.

  [[nodiscard]] bool ok() const { return error == 0; }
};

// Wraps a system call, as in outcome_of(::unlink(path)).
Outcome outcome_of(long returned);

// For the steps that only prepare a test: throws unless the call succeeded.
long must(const Outcome& outcome, const std::string& what);

// The outcome of a call that returns an fd, which it owns. Using a failed one as an fd throws.
class Handle : public Outcome {
 public:
  Handle() : Outcome{-1} {}
  explicit Handle(Outcome outcome) : Outcome(std::move(outcome)) {}
  explicit Handle(long returned) : Outcome(outcome_of(returned)) {}
  Handle(Handle&& other) noexcept;
  Handle& operator=(Handle&& other) noexcept;
  ~Handle() { close(); }

  [[nodiscard]] int fd() const;
  operator int() const { return fd(); }
  void close();
};

std::string errno_name(int error);
std::string hex(ByteView bytes);
Bytes from_hex(const std::string& digits);  // Spaces are ignored.
std::ostream& operator<<(std::ostream& out, const Outcome& outcome);

}  // namespace compat
