#pragma once

#include <sys/socket.h>

#include "broker/client/call.hpp"

// Brings every form of send and receive call into one shape.
namespace xb::broker {

// Where one datagram lies, or is to go, in a client's memory.
struct Transfer {
  struct Range {
    u64 address = 0;
    u64 size = 0;
  };

  std::vector<Range> data;
  Range peer;     // Its socket address; a receive's size is the room for it.
  Range control;  // Its ancillary data.
  // Where the kernel reports back, or 0.
  u64 peer_size_at = 0;
  u64 control_size_at = 0;
  u64 flags_at = 0;
  u64 length_at = 0;

  [[nodiscard]] u64 size() const;
  Result<Bytes> gather(const Client& client) const;
  // As much of `bytes` as fits.
  Result<> scatter(const Client& client, ByteView bytes) const;
};

// The arguments of one call. Only sendmmsg and recvmmsg have more than one datagram.
class TransferCall {
 public:
  explicit TransferCall(const Call& call) : call_(call) {}

  // MSG_*
  [[nodiscard]] int flags() const;
  [[nodiscard]] bool is_batch() const;
  // read, write and their vector forms, which leave the socket alone if they have no bytes.
  [[nodiscard]] bool is_file_call() const;
  // The kernel refuses an offset on a socket.
  [[nodiscard]] bool has_offset() const;
  [[nodiscard]] u32 count() const;
  // Fails as the kernel would.
  [[nodiscard]] Result<Transfer> transfer(u32 index) const;

 private:
  const Call& call_;
};

}  // namespace xb::broker
