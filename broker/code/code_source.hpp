#pragma once

#include "protocol/compile.hpp"
#include "protocol/signing.hpp"

namespace xb::broker {

struct CodeOrder {
  protocol::CompileJob job;
  std::string tenant;  // Who pays for compiling; empty for the host.
  protocol::Tuning tuning = protocol::Tuning::this_cpu;
};

struct NativeCode {
  Bytes object;
  bool from_source_ir = false;
};

// Where native code comes from. Sources form a chain, with the compiler at its end. Asking one can
// take minutes, so hold no lock.
class CodeSource {
 public:
  virtual ~CodeSource() = default;
  virtual Result<NativeCode> code_for(CodeOrder order) = 0;
};

}  // namespace xb::broker
