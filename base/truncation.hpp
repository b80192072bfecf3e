#pragma once

#include <csignal>
#include <memory>
#include "base/bytes.hpp"
#include "base/fd.hpp"

namespace xb {

// Whoever can write to a file that is no memfd can shorten it, and a mapping of it then faults.
// While this object lives, such a fault restores the size instead, so the memory reads as zeroes.
class TruncationGuard {
 public:
  static Result<std::unique_ptr<TruncationGuard>> create(int file, ByteView mapping);
  TruncationGuard(const TruncationGuard&) = delete;
  TruncationGuard& operator=(const TruncationGuard&) = delete;
  ~TruncationGuard();

 private:
  TruncationGuard(Fd file, ByteView mapping) : file_(std::move(file)), mapping_(mapping) {}
  static void on_fault(int signal, siginfo_t* fault, void* context);

  Fd file_;
  ByteView mapping_;
};

}  // namespace xb
