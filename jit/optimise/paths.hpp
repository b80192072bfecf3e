#pragma once

namespace llvm {
class Function;
}

namespace xb::jit {

// Where paths join, what each knew is lost: an IPv4 frame goes on with the zeros of an IPv6 key in
// a dozen variables. This gives a path that brings many constants its own copy of what follows.
void keep_paths_apart(llvm::Function& function);

}  // namespace xb::jit
