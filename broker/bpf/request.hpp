#pragma once

#include "base/linux_bpf.hpp"
#include "broker/handles/handles.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {

// One bpf() call. The bytes of `attr` past the command's last field are known to be zero.
struct Request {
  Call& call;
  const Client& client;
  Handles& handles;
  Tenants& tenants;
  abi::Attr attr;

  // The object behind one of the client's fds: EBADF, EINVAL for another kind, EPERM for an fd
  // without `needed`.
  template <typename T>
  Result<std::shared_ptr<T>> object(u32 fd, Access needed = Access::none) const {
    return handles.resolve_as<T>(client, static_cast<int>(fd), needed);
  }

  // Gives the client a new fd for the object.
  Result<Reply> hand_out(const std::shared_ptr<Object>& object, Access access) const;
  // The same for an object that it has just made, which becomes its tenant's.
  Result<Reply> hand_out_new(const std::shared_ptr<Object>& object, Access access) const;

  // The caller's own and those that the policy grants it, as a mask.
  Result<u64> capabilities() const;
  // EPERM unless the caller has the capability, or CAP_SYS_ADMIN.
  Result<> require(int capability) const;
  // EPERM if the host forbids unprivileged bpf() and the caller lacks CAP_BPF.
  Result<> require_bpf_enabled() const;

  // The error for BPF_F_TOKEN_FD: we make no tokens, so no fd is one.
  [[nodiscard]] Failure refuse_token(i32 token_fd) const;

  // The size that the caller gave for its bpf_attr.
  [[nodiscard]] u32 attr_size() const { return static_cast<u32>(call.args[2]); }
  // Copies a field of `attr` back to the caller's bpf_attr.
  template <typename T>
  Result<> write_back(const T& field) const {
    return client.write_value(call.args[1] + (bytes_of(field).data() - attr.bytes), field);
  }
};

// By BPF_F_RDONLY and BPF_F_WRONLY; EINVAL for both.
Result<Access> access_from_flags(u32 flags);

// A map's or program's name; EINVAL if the kernel would refuse it.
Result<std::string> object_name(const char (&name)[BPF_OBJ_NAME_LEN]);

bool is_all_zero(ByteView bytes);

// Reads a struct that grows with the kernel's version. E2BIG if the caller's is longer than `known`
// and its tail is not zero.
Result<> read_extensible(const Client& client, u64 address, u32 size, ByteSpan known);

// For BPF_OBJ_GET_INFO_BY_FD. The first fills `info` from the caller's, with E2BIG if that is
// longer and its tail is not zero. The second writes as much as the caller has room for, and that
// length.
Result<> read_info(const Request& request, ByteSpan info);
Result<Reply> write_info(Request& request, ByteView info);

}  // namespace xb::broker
