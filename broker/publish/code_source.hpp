#pragma once

#include "broker/objects/object.hpp"
#include "broker/publish/compiler.hpp"

namespace xb::broker {

// Where native code comes from: a trusted store, or else the compiler, within the quota of the
// program's tenant. If the store signs, what is compiled goes into it.
class CodeSource {
 public:
  explicit CodeSource(Broker& broker) : broker_(broker) {}

  // A sealed file.
  Result<SharedFd> object_for(const Object& program, const protocol::CompileJob& job);
  Result<protocol::Listing> list(const protocol::CompileJob& job) { return compiler_.list(job); }

 private:
  Result<Bytes> find_or_compile(const Object& program, const protocol::CompileJob& job);
  Result<Bytes> compile(const Object& program, const protocol::CompileJob& job);

  Broker& broker_;
  Compiler compiler_;
};

}  // namespace xb::broker
