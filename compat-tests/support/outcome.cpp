#include "compat-tests/support/outcome.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ostream>
#include <stdexcept>
#include <utility>

namespace compat {

Outcome outcome_of(long returned) { return {returned, returned < 0 ? errno : 0}; }

long must(const Outcome& outcome, const std::string& what) {
  if (outcome.ok()) return outcome.value;
  throw std::runtime_error(what + ": " + errno_name(outcome.error) + "\n" + outcome.log);
}

Handle::Handle(Handle&& other) noexcept : Handle() { *this = std::move(other); }

Handle& Handle::operator=(Handle&& other) noexcept {
  if (this == &other) return *this;
  close();
  value = std::exchange(other.value, -1);
  error = other.error;
  log = std::move(other.log);
  return *this;
}

int Handle::fd() const { return static_cast<int>(must(*this, "the call that made this fd")); }

void Handle::close() {
  if (value >= 0) ::close(static_cast<int>(value));
  value = -1;
}

std::string errno_name(int error) {
  if (error == abi::kENOTSUPP) return "ENOTSUPP";
  const char* name = ::strerrorname_np(error);
  return name != nullptr ? name : "errno " + std::to_string(error);
}

std::string hex(ByteView bytes) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string text;
  for (u8 byte : bytes) {
    text += kDigits[byte >> 4];
    text += kDigits[byte & 15];
  }
  return text;
}

Bytes from_hex(const std::string& digits) {
  std::string packed = digits;
  std::erase(packed, ' ');
  Bytes bytes;
  for (size_t at = 0; at < packed.size(); at += 2) {
    bytes.push_back(std::stoi(packed.substr(at, 2), nullptr, 16));
  }
  return bytes;
}

std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
  if (outcome.ok()) return out << "success (" << outcome.value << ")";
  out << errno_name(outcome.error);
  return outcome.log.empty() ? out : out << "\n" << outcome.log;
}

}  // namespace compat
