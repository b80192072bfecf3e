#pragma once

#include <sys/types.h>

#include <vector>

#include "base/result.hpp"
#include "base/types.hpp"

namespace xb::broker {

// Who a client thread is, in our user namespace's ids.
struct Credentials {
  pid_t process = 0;
  uid_t uid = 0;
  uid_t effective_uid = 0;
  uid_t file_uid = 0;
  gid_t file_gid = 0;
  std::vector<gid_t> groups;
  mode_t umask = 0;
  u64 own_capabilities = 0;  // Effective, within its own user namespace.
  bool in_initial_user_namespace = false;

  // Those that count for bpf(), as a mask.
  [[nodiscard]] u64 capabilities() const {
    return in_initial_user_namespace ? own_capabilities : 0;
  }
  [[nodiscard]] bool capable(int capability) const {
    return (capabilities() >> capability & 1) != 0;
  }
  // CAP_SYS_ADMIN stands in for CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN, as in bpf().
  [[nodiscard]] bool bpf_capable(int capability) const;
};

// While it lives, the calling thread has no effective capabilities but the given ones; given
// credentials, also their file uid, file gid and groups. The kernel then judges as it would the
// client. The thread cannot reach a client's memory or /proc entries meanwhile.
class Impersonation {
 public:
  explicit Impersonation(u64 capabilities);
  explicit Impersonation(const Credentials& credentials);
  Impersonation(const Impersonation&) = delete;
  Impersonation& operator=(const Impersonation&) = delete;
  ~Impersonation();

 private:
  bool changed_ids_ = false;
  std::vector<gid_t> own_groups_;
};

}  // namespace xb::broker
