#include "compat-tests/support/host.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <stdexcept>
#include <thread>

namespace compat {

std::chrono::milliseconds patiently(std::chrono::milliseconds limit) {
  return limit * number_from_environment("TEST_PATIENCE", 1);
}

bool wait_until(const std::function<bool()>& condition, std::chrono::milliseconds limit) {
  auto deadline = std::chrono::steady_clock::now() + patiently(limit);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

u64 number_from_environment(const char* name, u64 fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text, nullptr, 0) : fallback;
}

std::string beside_executable(const std::string& relative_path) {
  std::string executable = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  return executable.substr(0, executable.rfind('/') + 1) + relative_path;
}

std::string shell(const std::string& command) {
  FILE* pipe = ::popen(("exec 2>&1; " + command).c_str(), "re");
  if (pipe == nullptr) must(outcome_of(-1), "popen");
  std::string output;
  char chunk[4096];
  while (size_t size = std::fread(chunk, 1, sizeof(chunk), pipe)) output.append(chunk, size);
  if (::pclose(pipe) != 0) throw std::runtime_error("`" + command + "` failed:\n" + output);
  return output;
}

void on_another_thread(const std::function<void()>& body) {
  std::exception_ptr failure;
  std::thread([&] {
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
  }).join();
  if (failure) std::rethrow_exception(failure);
}

void with_capabilities(std::initializer_list<int> capabilities, const std::function<void()>& body) {
  on_another_thread([&] {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    __user_cap_data_struct sets[2] = {};
    for (int capability : capabilities) {
      sets[CAP_TO_INDEX(capability)].effective |= CAP_TO_MASK(capability);
      sets[CAP_TO_INDEX(capability)].permitted |= CAP_TO_MASK(capability);
    }
    must(outcome_of(::syscall(SYS_capset, &header, sets)), "capset");
    body();
  });
}

OnCpu::OnCpu(int cpu) : previous_(sizeof(cpu_set_t)) {
  ::sched_getaffinity(0, previous_.size(), reinterpret_cast<cpu_set_t*>(previous_.data()));
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  must(outcome_of(::sched_setaffinity(0, sizeof(only), &only)), "sched_setaffinity");
}

OnCpu::~OnCpu() {
  ::sched_setaffinity(0, previous_.size(), reinterpret_cast<cpu_set_t*>(previous_.data()));
}

PrivateBpffs::PrivateBpffs() : root_("/tmp/compat-bpffs-XXXXXX") {
  if (::mkdtemp(root_.data()) == nullptr) must(outcome_of(-1), "mkdtemp");
  Outcome mounted = outcome_of(::mount("bpf", root_.c_str(), "bpf", 0, nullptr));
  if (!mounted.ok()) ::rmdir(root_.c_str());
  must(mounted, "mount -t bpf");
}

PrivateBpffs::~PrivateBpffs() {
  ::umount2(root_.c_str(), MNT_DETACH);
  ::rmdir(root_.c_str());
}

}  // namespace compat
