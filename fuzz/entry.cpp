#include "fuzz/target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const xb::u8* data, size_t size) {
  xb::fuzz::XB_FUZZ_TARGET({data, size});
  return 0;
}
