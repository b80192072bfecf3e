#include "supervisor/service_manager.hpp"

#include <systemd/sd-daemon.h>
#include <algorithm>
#include <cstdlib>
#include "base/log.hpp"

namespace xb::supervisor {
namespace {

void notify(const std::string& message, std::span<const int> fds = {}) {
  const int outcome = ::sd_pid_notify_with_fds(0, 0, message.c_str(), fds.data(), fds.size());
  if (outcome < 0) log::warning("cannot notify the service manager: {}", Error{-outcome}.text());
}

}  // namespace

ServiceManager::ServiceManager(bool is_for_us)
    : is_present_(is_for_us && std::getenv("NOTIFY_SOCKET") != nullptr) {
  u64 limit = 0;
  if (is_present_ && ::sd_watchdog_enabled(0, &limit) > 0)
    watchdog_period_ = std::chrono::microseconds(limit / 4);
}

HeldFds ServiceManager::take_stored_fds() const {
  if (!is_present_) return {};
  char** names = nullptr;
  const int count = ::sd_listen_fds_with_names(1, &names);
  HeldFds fds;
  for (int index = 0; index < count; ++index) {
    fds[names[index]] = share(Fd(SD_LISTEN_FDS_START + index));
    std::free(names[index]);
  }
  std::free(static_cast<void*>(names));
  return fds;
}

void ServiceManager::announce_readiness() const {
  if (is_present_) notify("READY=1");
}

void ServiceManager::show_status(const std::string& problem) const {
  std::string line = problem.empty() ? "healthy" : problem;
  std::replace(line.begin(), line.end(), '\n', ' ');
  if (is_present_) notify(fmt::format("STATUS={}\nERRNO={}", line, problem.empty() ? 0 : ECHILD));
}

void ServiceManager::feed_watchdog() {
  if (watchdog_period_.count() == 0 || Clock::now() < next_feeding_) return;
  next_feeding_ = Clock::now() + watchdog_period_;
  notify("WATCHDOG=1");
}

// Were it to poll them, it would drop an AF_XDP socket at its first error.
void ServiceManager::store(const std::string& name, int fd) const {
  if (is_present_) notify(fmt::format("FDSTORE=1\nFDPOLL=0\nFDNAME={}", name), {&fd, 1});
}

void ServiceManager::remove(const std::string& name) const {
  if (is_present_) notify(fmt::format("FDSTOREREMOVE=1\nFDNAME={}", name));
}

}  // namespace xb::supervisor
