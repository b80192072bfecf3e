#include "base/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "base/files.hpp"
#include "base/passed_fds.hpp"
#include "base/shared_memory.hpp"

namespace xb {
namespace {

// A datagram cannot exceed the socket's buffer, so a larger body travels in a file, as the last fd.
constexpr size_t kMaxInlineSize = 32 * 1024;
constexpr size_t kMaxFds = 253;  // The kernel's SCM_MAX_FD.
enum class Body : u8 { in_datagram, in_file };

struct alignas(cmsghdr) ControlBuffer {
  char bytes[CMSG_SPACE(kMaxFds * sizeof(int))];
};

Result<> send_datagram(int socket, Body body, ByteView bytes, const std::vector<int>& fds) {
  if (fds.size() > kMaxFds) return fail(E2BIG, "a message with {} fds", fds.size());
  std::array parts{iovec{&body, sizeof(body)}, iovec{const_cast<u8*>(bytes.data()), bytes.size()}};
  msghdr header{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  ControlBuffer control{};
  if (!fds.empty()) {
    const ByteView numbers = contents_of(fds);
    header.msg_control = &control;
    header.msg_controllen = CMSG_SPACE(numbers.size());
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {
        .cmsg_len = CMSG_LEN(numbers.size()), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), numbers.data(), numbers.size());
  }
  if (TEMP_FAILURE_RETRY(::sendmsg(socket, &header, MSG_NOSIGNAL)) >= 0) return {};
  return errno == ECONNRESET ? fail(EPIPE) : fail_errno("send a message");
}

Result<> wait_readable(int socket, int timeout_ms) {
  pollfd readable{.fd = socket, .events = POLLIN};
  if (TRY(checked(TEMP_FAILURE_RETRY(::poll(&readable, 1, timeout_ms)), "poll")) == 0) {
    return fail(ETIMEDOUT, "no answer within {} ms", timeout_ms);
  }
  return {};
}

}  // namespace

Result<std::pair<Channel, Channel>> Channel::create_pair() {
  int ends[2];
  TRY(checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "socketpair"));
  return std::pair(Channel(Fd(ends[0])), Channel(Fd(ends[1])));
}

Result<> Channel::send_message(const Message& message) const {
  std::vector<int> fds;
  fds.reserve(message.fds.size());
  for (const SharedFd& shared : message.fds) fds.push_back(shared->get());
  if (message.bytes.size() <= kMaxInlineSize) {
    return send_datagram(fd(), Body::in_datagram, message.bytes, fds);
  }
  const Fd file = TRY(create_sealed_file("message", message.bytes));
  fds.push_back(file.get());
  return send_datagram(fd(), Body::in_file, {}, fds);
}

Result<Message> Channel::receive_message(int timeout_ms) const {
  if (timeout_ms >= 0) TRY(wait_readable(fd(), timeout_ms));
  Body body{};
  std::array<u8, kMaxInlineSize> buffer;
  std::array parts{iovec{&body, sizeof(body)}, iovec{buffer.data(), buffer.size()}};
  ControlBuffer control;
  msghdr header{.msg_iov = parts.data(),
                .msg_iovlen = parts.size(),
                .msg_control = &control,
                .msg_controllen = sizeof(control)};
  ssize_t size = 0;
  // A peer that died with unread messages gives ECONNRESET once, ahead of those that it had sent.
  do {
    size = ::recvmsg(fd(), &header, MSG_CMSG_CLOEXEC);
  } while (size < 0 && (errno == EINTR || errno == ECONNRESET));
  if (TRY(checked(size, "receive a message")) == 0) return fail(EPIPE, "the peer has gone");

  Message message{.fds = take_passed_fds(header)};
  if ((header.msg_flags & MSG_CTRUNC) != 0) return fail(EMFILE, "no room for a message's fds");
  if ((header.msg_flags & MSG_TRUNC) != 0) return fail(EPROTO, "an oversized message");
  if (body == Body::in_datagram) {
    message.bytes.assign(buffer.begin(), buffer.begin() + size - sizeof(body));
    return message;
  }
  // Only a memfd has seals; reading anything else could block.
  if (message.fds.empty() || ::fcntl(message.fds.back()->get(), F_GET_SEALS) < 0) {
    return fail(EPROTO, "a message without its body");
  }
  const std::string contents = TRY(read_all(message.fds.back()->get()));
  message.fds.pop_back();
  message.bytes.assign(contents.begin(), contents.end());
  return message;
}

}  // namespace xb
