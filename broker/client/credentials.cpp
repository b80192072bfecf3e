#include "broker/client/credentials.hpp"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "base/log.hpp"

// These use raw system calls, which change one thread; libc's change the whole process.
namespace xb::broker {
namespace {

void require_success(long returned, const char* what) {
  if (returned == 0) return;
  // Going on would serve a client with privileges that are not its own.
  log::error("{}", fail_errno("{}", what).value().why);
  std::abort();
}

void set_effective_capabilities(u64 wanted) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct halves[2] = {};
  require_success(::syscall(SYS_capget, &header, halves), "capget");
  halves[0].effective = halves[0].permitted & static_cast<u32>(wanted);
  halves[1].effective = halves[1].permitted & static_cast<u32>(wanted >> 32);
  require_success(::syscall(SYS_capset, &header, halves), "capset");
}

void set_file_identity(uid_t uid, gid_t gid, const std::vector<gid_t>& groups) {
  require_success(::syscall(SYS_setgroups, groups.size(), groups.data()), "setgroups");
  ::setfsgid(gid);
  ::setfsuid(uid);
}

constexpr u64 kAllCapabilities = ~u64{0};

}  // namespace

bool Credentials::bpf_capable(int capability) const {
  return capable(capability) || capable(CAP_SYS_ADMIN);
}

Impersonation::Impersonation(u64 capabilities) { set_effective_capabilities(capabilities); }

Impersonation::Impersonation(const Credentials& credentials)
    : changed_ids_(true), own_groups_(::getgroups(0, nullptr)) {
  own_groups_.resize(::getgroups(static_cast<int>(own_groups_.size()), own_groups_.data()));
  set_file_identity(credentials.file_uid, credentials.file_gid, credentials.groups);
  set_effective_capabilities(credentials.capabilities());
}

Impersonation::~Impersonation() {
  set_effective_capabilities(kAllCapabilities);
  if (changed_ids_) set_file_identity(::geteuid(), ::getegid(), own_groups_);
}

}  // namespace xb::broker
