#pragma once

#include <chrono>
#include <functional>
#include <initializer_list>
#include <string>

#include "compat-tests/support/outcome.hpp"

// The process and the machine that a test runs in.
namespace compat {

using namespace std::chrono_literals;

// Polls until the condition holds or the time is up. $TEST_PATIENCE multiplies the time.
bool wait_until(const std::function<bool()>& condition, std::chrono::milliseconds limit = 10s);
std::chrono::milliseconds patiently(std::chrono::milliseconds limit);

u64 number_from_environment(const char* name, u64 fallback);
std::string beside_executable(const std::string& relative_path);

// Runs a shell command and returns its output, or throws if it fails.
std::string shell(const std::string& command);

// Runs `body` on a thread of its own that has only these CAP_* in effect. The caller waits, so
// assertions inside are safe.
void with_capabilities(std::initializer_list<int> capabilities, const std::function<void()>& body);
void on_another_thread(const std::function<void()>& body);

// Keeps the calling thread on one CPU while it lives.
class OnCpu {
 public:
  explicit OnCpu(int cpu);
  OnCpu(const OnCpu&) = delete;
  ~OnCpu();

 private:
  Bytes previous_;
};

// Fails the test if it ends with more fds open than it began with.
class FdLeakCheck {
 public:
  FdLeakCheck();
  FdLeakCheck(const FdLeakCheck&) = delete;
  ~FdLeakCheck();

 private:
  size_t open_at_start_;
};

// A fresh `mount -t bpf` on a temporary directory.
class PrivateBpffs {
 public:
  PrivateBpffs();
  PrivateBpffs(const PrivateBpffs&) = delete;
  ~PrivateBpffs();

  [[nodiscard]] const std::string& root() const { return root_; }
  std::string operator/(const std::string& name) const { return root_ + "/" + name; }

 private:
  std::string root_;
};

}  // namespace compat
