#include "base/process/privileges.hpp"

#include <dirent.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <memory>
#include <thread>

#include "base/files.hpp"

namespace xb {
namespace {

constexpr uid_t kNobody = 65534;

using CapabilitySets = std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3>;

Result<CapabilitySets> get_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  CapabilitySets sets{};
  TRY(checked(::syscall(SYS_capget, &header, sets.data()), "capget"));
  return sets;
}

Result<> set_capabilities(const CapabilitySets& sets) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  TRY(checked(::syscall(SYS_capset, &header, sets.data()), "capset"));
  return {};
}

// glibc applies these calls to every thread, and leaving uid 0 clears that thread's capabilities.
Result<> become_nobody() {
  if (!has_capability(CAP_SETUID) || !has_capability(CAP_SETGID)) return {};
  TRY(checked(::setgroups(0, nullptr), "drop the groups"));
  TRY(checked(::setresgid(kNobody, kNobody, kNobody), "change to group 65534"));
  TRY(checked(::setresuid(kNobody, kNobody, kNobody), "change to user 65534"));
  return {};
}

Result<> check_every_thread_unprivileged() {
  const std::unique_ptr<DIR, int (*)(DIR*)> threads(::opendir("/proc/self/task"), ::closedir);
  if (!threads) return fail_errno("/proc/self/task");
  while (const dirent* thread = ::readdir(threads.get())) {
    const auto status = read_file(fmt::format("/proc/self/task/{}/status", thread->d_name));
    if (thread->d_name[0] == '.' || !status) continue;
    if (status->find("\nCapPrm:\t0000000000000000\n") == std::string::npos ||
        status->find("\nNoNewPrivs:\t1\n") == std::string::npos) {
      return fail(EPERM, "thread {} kept privileges: it started before forbid_new_privileges()",
                  thread->d_name);
    }
  }
  return {};
}

}  // namespace

bool has_capability(int capability) {
  const auto sets = get_capabilities();
  return sets && ((*sets)[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

Result<> forbid_new_privileges() {
  TRY(checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs"));
  // The ambient set goes with the inheritable one.
  CapabilitySets sets = TRY(get_capabilities());
  for (auto& word : sets) word.inheritable = 0;
  TRY(set_capabilities(sets));
  if (!has_capability(CAP_SETPCAP)) return {};
  for (int capability = 0; ::prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    TRY(checked(::prctl(PR_CAPBSET_DROP, capability), "empty the bounding set"));
  }
  return {};
}

Result<> drop_privileges() {
  // A change of user clears this setting.
  int parent_death_signal = 0;
  ::prctl(PR_GET_PDEATHSIG, &parent_death_signal);

  TRY(forbid_new_privileges());
  TRY(become_nobody());
  TRY(set_capabilities({}));
  TRY(checked(::prctl(PR_SET_DUMPABLE, 0), "forbid tracing"));
  ::prctl(PR_SET_PDEATHSIG, parent_death_signal);
  // glibc leaves out a thread that is exiting, and procfs shows that one for a moment longer.
  constexpr int kAttempts = 100;
  for (int attempt = 1; attempt < kAttempts; ++attempt) {
    if (check_every_thread_unprivileged()) return {};
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return check_every_thread_unprivileged();
}

}  // namespace xb
