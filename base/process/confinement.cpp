#include "base/process/confinement.hpp"

#include <linux/bpf.h>
#include <sched.h>
#include <seccomp.h>

#include <ctime>
#include <initializer_list>

#include "base/files.hpp"

namespace xb {
namespace {

// A sanitizer must open files and run a symbolizer to report anything.
#if (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer)) && !XB_TESTS_CONFINEMENT
constexpr bool kSpareSanitizer = true;
#else
constexpr bool kSpareSanitizer = false;
#endif

using Names = std::initializer_list<const char*>;

constexpr Names kMemoryCalls = {"brk",     "mmap",    "munmap",       "mremap",       "mprotect",
                                "madvise", "mbind",   "memfd_create", "ftruncate",    "fallocate",
                                "mlock",   "munlock", "membarrier",   "get_mempolicy"};
constexpr Names kThreadCalls = {"futex",        "exit",        "exit_group",      "set_robust_list",
                                "rseq",         "prctl",       "rt_sigaction",    "rt_sigprocmask",
                                "rt_sigreturn", "sigaltstack", "restart_syscall", "getpid",
                                "gettid",       "getppid",     "getrandom",       "getrusage",
                                "sysinfo",      "uname"};
constexpr Names kSchedulingCalls = {
    "sched_yield",    "sched_getaffinity", "sched_setaffinity", "sched_getscheduler",
    "sched_getattr",  "sched_setattr",     "getpriority",       "getcpu",
    "clock_gettime",  "clock_getres",      "gettimeofday",      "nanosleep",
    "clock_nanosleep"};
constexpr Names kFdCalls = {
    "read",        "readv",           "pread64",    "write",         "writev",    "pwrite64",
    "lseek",       "close",           "fcntl",      "dup",           "fstat",     "newfstatat",
    "poll",        "ppoll",           "eventfd2",   "epoll_create1", "epoll_ctl", "epoll_wait",
    "epoll_pwait", "timerfd_settime", "sendto",     "sendmsg",       "sendmmsg",  "recvfrom",
    "recvmsg",     "recvmmsg",        "getsockopt", "shutdown"};
constexpr Names kDriverCalls = {
    "openat",       "getdents64",    "readlink", "readlinkat", "access",   "faccessat",
    "unlink",       "unlinkat",      "flock",    "fsync",      "ioctl",    "socket",
    "socketpair",   "bind",          "listen",   "accept",     "accept4",  "connect",
    "getsockname",  "setsockopt",    "pipe2",    "select",     "pselect6", "set_mempolicy",
    "epoll_create", "timerfd_create"};

// Remembers its first failure, so that the rules read as a list.
class AllowList {
 public:
  AllowList() = default;
  AllowList(const AllowList&) = delete;
  AllowList& operator=(const AllowList&) = delete;
  ~AllowList() { ::seccomp_release(context_); }

  void allow(Names names) {
    for (const char* name : names) add(SCMP_ACT_ALLOW, name, nullptr);
  }

  // When (argument & mask) == value.
  void allow_if(const char* name, u32 argument, u64 mask, u64 value) {
    const scmp_arg_cmp condition{argument, SCMP_CMP_MASKED_EQ, mask, value};
    add(SCMP_ACT_ALLOW, name, &condition);
  }

  void pretend_absent(const char* name) { add(SCMP_ACT_ERRNO(ENOSYS), name, nullptr); }

  Result<> load() {
    note(::seccomp_attr_set(context_, SCMP_FLTATR_CTL_TSYNC, 1));
    // Otherwise some kernels turn on a mitigation that slows every store.
    note(::seccomp_attr_set(context_, SCMP_FLTATR_CTL_SSB, 1));
    if (error_ == 0) note(::seccomp_load(context_));
    errno = error_;
    return error_ == 0 ? Result<>() : fail_errno("cannot confine the process");
  }

 private:
  void add(u32 action, const char* name, const scmp_arg_cmp* condition) {
    const int number = ::seccomp_syscall_resolve_name(name);
    if (number < 0) return;  // Not on this architecture.
    note(::seccomp_rule_add_array(context_, action, number, condition != nullptr ? 1 : 0,
                                  condition));
  }

  void note(int returned) {
    if (error_ == 0) error_ = -returned;
  }

  scmp_filter_ctx context_ = ::seccomp_init(SCMP_ACT_ERRNO(EPERM));
  int error_ = 0;
};

}  // namespace

Result<> confine(const Liberties& liberties) {
  if (kSpareSanitizer) return {};
  // Each reads a file when it is first used.
  ::tzset();
  possible_cpus();

  constexpr u64 kWholeInt = 0xffff'ffff;
  constexpr u64 kNewNamespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID |
                                 CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  AllowList calls;
  for (const Names& names : {kMemoryCalls, kThreadCalls, kSchedulingCalls, kFdCalls})
    calls.allow(names);
  if (liberties.drive_devices) calls.allow(kDriverCalls);
  if (liberties.ask_for_cookies) calls.allow_if("bpf", 0, kWholeInt, BPF_PROG_TEST_RUN);
  // A filter cannot see clone3's flags, and glibc falls back to clone.
  calls.pretend_absent("clone3");
  const u64 required = liberties.fork ? 0 : CLONE_THREAD;
  calls.allow_if("clone", 0, kNewNamespaces | required, required);
  calls.allow_if("prlimit64", 0, kWholeInt, 0);        // Its own limits.
  calls.allow_if("tgkill", 0, kWholeInt, ::getpid());  // abort()

  return calls.load();
}

}  // namespace xb
