#include "shim/filter.hpp"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <memory>

#include "base/files.hpp"
#include "base/process/privileges.hpp"
#include "shim/rules.hpp"

namespace xb::shim {
namespace {

using Context = std::unique_ptr<void, void (*)(scmp_filter_ctx)>;

Result<> libseccomp(int returned) {
  if (returned >= 0) return {};
  errno = -returned;
  return fail_errno("cannot build the seccomp filter");
}

Result<Context> new_context() {
  Context context(::seccomp_init(SCMP_ACT_ALLOW), ::seccomp_release);
  if (!context) return fail(ENOMEM);
  return context;
}

Result<> add_rule(const Context& context, u32 action, const Rule& rule) {
  const int number = ::seccomp_syscall_resolve_name(rule.syscall);
  if (number < 0) return {};  // Not on this architecture.
  std::vector<scmp_arg_cmp> comparisons;
  comparisons.reserve(rule.conditions.size());
  for (const Condition& condition : rule.conditions) {
    comparisons.push_back(
        {condition.argument, SCMP_CMP_MASKED_EQ, condition.mask, condition.value});
  }
  return libseccomp(::seccomp_rule_add_array(context.get(), action, number, comparisons.size(),
                                             comparisons.data()));
}

// The 32-bit ABIs that this machine's kernel may offer as well.
std::vector<u32> other_architectures() {
  switch (::seccomp_arch_native()) {
    case SCMP_ARCH_X86_64:
      return {SCMP_ARCH_X86, SCMP_ARCH_X32};
    case SCMP_ARCH_AARCH64:
      return {SCMP_ARCH_ARM};
    default:
      return {};
  }
}

// The broker speaks only the native ABI. Other programs run, but their bpf() fails, because it
// must not reach the kernel. An ABI that the filter does not name kills the process.
Result<> add_foreign_rules(const Context& native, const std::vector<Rule>& trapped) {
  const std::vector<u32> architectures = other_architectures();
  if (architectures.empty()) return {};
  Context foreign = TRY(new_context());
  for (const u32 architecture : architectures) {
    TRY(libseccomp(::seccomp_arch_add(foreign.get(), architecture)));
  }
  TRY(libseccomp(::seccomp_arch_remove(foreign.get(), SCMP_ARCH_NATIVE)));
  TRY(add_rule(foreign, SCMP_ACT_ERRNO(ENOSYS), {"bpf"}));
  for (const Rule& rule : trapped) {
    if (std::string_view(rule.syscall) != "bpf") TRY(add_rule(foreign, SCMP_ACT_NOTIFY, rule));
  }
  TRY(libseccomp(::seccomp_merge(native.get(), foreign.get())));
  [[maybe_unused]] const void* merged = foreign.release();  // The merge has freed it.
  return {};
}

// libseccomp 2.5 cannot load a filter with the flags that we need, so it only builds the code.
Result<std::string> build_filter(const FilterOptions& options) {
  const Context context = TRY(new_context());
  const std::vector<Rule> rules = trapped_calls(options.exact_procfs, own_windows());
  for (const Rule& rule : rules) TRY(add_rule(context, SCMP_ACT_NOTIFY, rule));
  TRY(add_rule(context, SCMP_ACT_ERRNO(kMarkerErrno), marker_call()));
  TRY(add_foreign_rules(context, options.traps_other_architectures ? rules : std::vector<Rule>()));
  const Fd file = TRY(owned(::memfd_create("filter", MFD_CLOEXEC), "memfd_create"));
  TRY(libseccomp(::seccomp_export_bpf(context.get(), file.get())));
  return read_all(file.get());
}

}  // namespace

Result<Fd> install_filter(const FilterOptions& options) {
  std::string code = TRY(build_filter(options));
  const sock_fprog program{static_cast<u16>(code.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(code.data())};
  // no_new_privs would disarm setuid programs, so it is set only where the kernel insists.
  if (!has_capability(CAP_SYS_ADMIN)) ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  // WAIT_KILLABLE_RECV: a signal must not restart a call that the broker has begun.
  // SPEC_ALLOW: this is no sandbox, so the command keeps the CPU mitigations that it had.
  constexpr u32 kFlags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
                         SECCOMP_FILTER_FLAG_SPEC_ALLOW;
  Fd listener(static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags, &program)));
  if (listener) return listener;
  if (errno == EINVAL || errno == ENOSYS) {
    return fail(errno,
                "this kernel lacks the seccomp features that we need; use Linux 5.19 or later");
  }
  if (errno == EBUSY) {
    return fail(EBUSY,
                "another program already intercepts this process's system calls; run outside it");
  }
  return fail_errno("cannot install the seccomp filter");
}

std::vector<Fd> skip_trap_windows() {
  const std::vector<Window> windows = own_windows();
  std::vector<Fd> fillers;
  for (;;) {
    Fd next(::eventfd(0, EFD_CLOEXEC));
    const auto holds_it = [&](const Window& window) {
      return (next.get() & -window.size) == window.first;
    };
    if (std::none_of(windows.begin(), windows.end(), holds_it)) return fillers;
    fillers.push_back(std::move(next));
  }
}

}  // namespace xb::shim
