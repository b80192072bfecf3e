#pragma once

#include "compat-tests/support/compat.hpp"

namespace compat {

// A BTF blob with a type for every way in which a key or value can matter.
struct ValueTypes {
  struct Type {
    const char* name;
    u32 id;
    u32 size;
  };

  ValueTypes();
  [[nodiscard]] Type operator[](const std::string& name) const;
  // `spec` with the named types and their sizes. The key "void" leaves the key's size as it is.
  [[nodiscard]] MapSpec typed(MapSpec spec, const std::string& key, const std::string& value) const;

  std::vector<Type> types;
  Handle btf;
};

}  // namespace compat
