#include "fuzz/target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const xb::u8* data, size_t size) {
  xb::fuzz::try_input({data, size});
  return 0;
}
