#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/shared_memory.hpp"

namespace xb::dataplane {

// An x86-64 ELF relocatable object, loaded and linked. No page of it is ever both writable and
// executable.
class NativeCode {
 public:
  struct Function {
    std::string name;
    u8* address = nullptr;
    u64 size = 0;
  };
  // The value of an undefined symbol.
  using Resolver = std::function<std::optional<u64>(const std::string& name)>;

  // ENOEXEC for an object that is malformed or needs more than we offer.
  static Result<NativeCode> load(ByteView object, const Resolver& resolve);

  [[nodiscard]] const std::vector<Function>& functions() const { return functions_; }
  [[nodiscard]] ByteView image() const { return {image_.data(), image_.size()}; }

 private:
  Mapping image_;
  std::vector<Function> functions_;
};

// The address of a function of the runtime, or of the C library, that compiled code may call.
std::optional<u64> find_native_function(const std::string& name);

}  // namespace xb::dataplane
