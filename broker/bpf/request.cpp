#include "broker/bpf/request.hpp"

#include <linux/capability.h>

#include <algorithm>
#include <cctype>

#include "base/files.hpp"

namespace xb::broker {

Result<Reply> Request::hand_out(const std::shared_ptr<Object>& object, Access access) const {
  return Reply::new_fd(TRY(handles.open(object, access)));
}

Result<Reply> Request::hand_out_new(const std::shared_ptr<Object>& object, Access access) const {
  Result<> claimed = tenants.claim(call, *object);
  if (!claimed) {
    // What the client has just closed must not count against its quota.
    handles.settle();
    tenants.await_leftovers(call);
    TRY(tenants.claim(call, *object));
  }
  return hand_out(object, access);
}

Result<u64> Request::capabilities() const { return tenants.capabilities_of(call); }

Result<> Request::require(int capability) const {
  const u64 sufficient = u64{1} << capability | u64{1} << CAP_SYS_ADMIN;
  if ((TRY(capabilities()) & sufficient) == 0) return fail(EPERM);
  return {};
}

Result<> Request::require_bpf_enabled() const {
  if (require(CAP_BPF)) return {};
  const auto disabled = read_file("/proc/sys/kernel/unprivileged_bpf_disabled");
  if (disabled && disabled->starts_with('0')) return {};
  return fail(EPERM);
}

Failure Request::refuse_token(i32 token_fd) const {
  const auto file = handles.resolve(client, token_fd);
  return fail(!file && file.error().code == EBADF ? EBADF : EINVAL);
}

Result<Access> access_from_flags(u32 flags) {
  const bool read_only = (flags & BPF_F_RDONLY) != 0;
  const bool write_only = (flags & BPF_F_WRONLY) != 0;
  if (read_only && write_only) return fail(EINVAL);
  if (read_only) return Access::read;
  return write_only ? Access::write : Access::read_write;
}

Result<std::string> object_name(const char (&name)[BPF_OBJ_NAME_LEN]) {
  // The kernel's character classes are Latin-1's.
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.' ||
           (letter >= 0xc0 && letter != 0xd7 && letter != 0xf7);
  };
  std::string text(name, ::strnlen(name, sizeof(name)));
  if (text.size() == sizeof(name) || !std::all_of(text.begin(), text.end(), allowed)) {
    return fail(EINVAL);
  }
  return text;
}

bool is_all_zero(ByteView bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](u8 byte) { return byte == 0; });
}

Result<> read_extensible(const Client& client, u64 address, u32 size, ByteSpan known) {
  if (size > kPageSize) return fail(E2BIG);
  if (size > known.size() &&
      !is_all_zero(TRY(client.read_bytes(address + known.size(), size - known.size())))) {
    return fail(E2BIG);
  }
  return client.read(address, known.first(std::min<size_t>(size, known.size())));
}

Result<> read_info(const Request& request, ByteSpan info) {
  const auto& attr = request.attr.classic.info;
  return read_extensible(request.client, attr.info, attr.info_len, info);
}

Result<Reply> write_info(Request& request, ByteView info) {
  auto& attr = request.attr.classic.info;
  attr.info_len = std::min<u32>(attr.info_len, info.size());
  TRY(request.client.write(attr.info, info.first(attr.info_len)));
  TRY(request.write_back(attr.info_len));
  return Reply::success();
}

}  // namespace xb::broker
