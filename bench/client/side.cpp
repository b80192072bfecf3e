#include "bench/client/side.hpp"

#include <chrono>

namespace bench {

double nanoseconds_of(const std::function<void()>& action) {
  auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace bench
