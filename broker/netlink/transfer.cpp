#include "broker/netlink/transfer.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

namespace xb::broker {
namespace {

static_assert(sizeof(Transfer::Range) == sizeof(iovec));

u64 address_of(const void* pointer) { return reinterpret_cast<u64>(pointer); }

Result<Transfer> from_vector(const Client& client, u64 address, u64 count, int too_many_errno) {
  if (count > UIO_MAXIOV) return fail(too_many_errno);
  Transfer transfer;
  transfer.data.resize(count);
  if (count != 0) TRY(client.read(address, writable_contents_of(transfer.data)));
  for (const Transfer::Range& range : transfer.data) {
    if (static_cast<i64>(range.size) < 0) return fail(EINVAL);
  }
  return transfer;
}

Result<Transfer> from_header(const Client& client, u64 address) {
  const auto header = TRY(client.read_value<msghdr>(address));
  if (header.msg_name != nullptr && static_cast<int>(header.msg_namelen) < 0) return fail(EINVAL);
  Transfer transfer =
      TRY(from_vector(client, address_of(header.msg_iov), header.msg_iovlen, EMSGSIZE));
  if (header.msg_name != nullptr) {
    transfer.peer = {address_of(header.msg_name), header.msg_namelen};
    transfer.peer_size_at = address + offsetof(msghdr, msg_namelen);
  }
  if (header.msg_control != nullptr) {
    transfer.control = {address_of(header.msg_control), header.msg_controllen};
  }
  transfer.control_size_at = address + offsetof(msghdr, msg_controllen);
  transfer.flags_at = address + offsetof(msghdr, msg_flags);
  return transfer;
}

Result<Transfer> from_recvfrom(const Call& call) {
  Transfer transfer = {.data = {{call.args[1], call.args[2]}}};
  if (call.args[4] == 0) return transfer;
  const int room = TRY(call.client.read_value<int>(call.args[5]));
  if (room < 0) return fail(EINVAL);
  transfer.peer = {call.args[4], static_cast<u64>(room)};
  transfer.peer_size_at = call.args[5];
  return transfer;
}

}  // namespace

u64 Transfer::size() const {
  u64 total = 0;
  for (const Range& range : data)
    total = std::min<u64>(total + std::min<u64>(range.size, INT_MAX), INT_MAX);
  return total;
}

Result<Bytes> Transfer::gather(const Client& client) const {
  Bytes bytes(size());
  ByteSpan rest = bytes;
  for (const Range& range : data) {
    const ByteSpan part = rest.first(std::min<u64>(range.size, rest.size()));
    if (!part.empty()) TRY(client.read(range.address, part));
    rest = rest.subspan(part.size());
  }
  return bytes;
}

Result<> Transfer::scatter(const Client& client, ByteView bytes) const {
  for (const Range& range : data) {
    const ByteView part = bytes.first(std::min<u64>(range.size, bytes.size()));
    if (!part.empty()) TRY(client.write(range.address, part));
    bytes = bytes.subspan(part.size());
  }
  return {};
}

int TransferCall::flags() const {
  switch (call_.number) {
    case SYS_sendmsg:
    case SYS_recvmsg:
      return static_cast<int>(call_.args[2]);
    case SYS_sendto:
    case SYS_recvfrom:
    case SYS_sendmmsg:
    case SYS_recvmmsg:
      return static_cast<int>(call_.args[3]);
    case SYS_preadv2:
    case SYS_pwritev2:
      return (call_.args[5] & RWF_NOWAIT) != 0 ? MSG_DONTWAIT : 0;
    default:
      return 0;
  }
}

bool TransferCall::is_batch() const {
  return call_.number == SYS_sendmmsg || call_.number == SYS_recvmmsg;
}

bool TransferCall::is_file_call() const {
  constexpr int kFileCalls[] = {SYS_read,   SYS_write,   SYS_readv,
                                SYS_writev, SYS_preadv2, SYS_pwritev2};
  return std::count(std::begin(kFileCalls), std::end(kFileCalls), call_.number) != 0;
}

bool TransferCall::has_offset() const {
  return (call_.number == SYS_preadv2 || call_.number == SYS_pwritev2) &&
         static_cast<i64>(call_.args[3]) != -1;
}

u32 TransferCall::count() const {
  return is_batch() ? std::min<u32>(call_.args[2], UIO_MAXIOV) : 1;
}

Result<Transfer> TransferCall::transfer(u32 index) const {
  const auto& args = call_.args;
  switch (call_.number) {
    case SYS_read:
    case SYS_write:
      return Transfer{.data = {{args[1], args[2]}}};
    case SYS_sendto:
      return Transfer{.data = {{args[1], args[2]}},
                      .peer = {args[4], args[4] != 0 ? static_cast<u32>(args[5]) : 0}};
    case SYS_recvfrom:
      return from_recvfrom(call_);
    case SYS_sendmsg:
    case SYS_recvmsg:
      return from_header(call_.client, args[1]);
    case SYS_sendmmsg:
    case SYS_recvmmsg: {
      const u64 entry = args[1] + index * sizeof(mmsghdr);
      Transfer transfer = TRY(from_header(call_.client, entry));
      transfer.length_at = entry + offsetof(mmsghdr, msg_len);
      return transfer;
    }
    default:
      return from_vector(call_.client, args[1], args[2], EINVAL);
  }
}

}  // namespace xb::broker
