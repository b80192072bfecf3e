// The system calls on a route netlink socket, and on other files with fd numbers near its own.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/uio.h>

#include <csignal>
#include <thread>

#include "base/scope_guard.hpp"
#include "compat-tests/attach/fixture.hpp"

namespace compat {
namespace {

// A buffer in two pieces, as each form of call wants it.
struct Pieces {
  explicit Pieces(Bytes& bytes)
      : data(bytes.data()), size(bytes.size()), vector{{data, 5}, {data + 5, size - 5}} {}

  u8* data;
  size_t size;
  iovec vector[2];
  mmsghdr batch = {{.msg_iov = vector, .msg_iovlen = 2}};
};

using TransferForm = long (*)(int, Pieces&);

const TransferForm kSendForms[] = {
    [](int fd, Pieces& in) { return ::write(fd, in.data, in.size); },
    [](int fd, Pieces& in) { return ::send(fd, in.data, in.size, 0); },
    [](int fd, Pieces& in) { return ::writev(fd, in.vector, 2); },
    [](int fd, Pieces& in) { return ::pwritev2(fd, in.vector, 2, -1, 0); },
    [](int fd, Pieces& in) { return ::sendmsg(fd, &in.batch.msg_hdr, 0); },
    [](int fd, Pieces& in) { return ::sendmmsg(fd, &in.batch, 1, 0) * long{in.batch.msg_len}; },
};

const TransferForm kReceiveForms[] = {
    [](int fd, Pieces& out) { return ::read(fd, out.data, out.size); },
    [](int fd, Pieces& out) { return ::recv(fd, out.data, out.size, 0); },
    [](int fd, Pieces& out) { return ::readv(fd, out.vector, 2); },
    [](int fd, Pieces& out) { return ::preadv2(fd, out.vector, 2, -1, 0); },
    [](int fd, Pieces& out) { return ::recvmsg(fd, &out.batch.msg_hdr, 0); },
    [](int fd, Pieces& out) -> long {
      return ::recvmmsg(fd, &out.batch, 1, 0, nullptr) == 1 ? out.batch.msg_len : 0;
    },
};

Outcome attach_through(int fd, int ifindex, int program) {
  Bytes bytes = xdp_request(ifindex, program).bytes();
  must(outcome_of(::write(fd, bytes.data(), bytes.size())), "write");
  bytes.resize(4096);
  bytes.resize(must(outcome_of(::read(fd, bytes.data(), bytes.size())), "read"));
  return outcome_of_ack(bytes);
}

auto limit_open_files(rlim_t limit) {
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit changed = {std::min(limit, before.rlim_max), before.rlim_max};
  must(outcome_of(::setrlimit(RLIMIT_NOFILE, &changed)), "setrlimit");
  return xb::ScopeGuard([before] { ::setrlimit(RLIMIT_NOFILE, &before); });
}

// Sends SIGALRM every 20 ms while the result lives.
auto keep_interrupting(int action_flags) {
  struct sigaction action {};
  action.sa_handler = [](int) {};
  action.sa_flags = action_flags;
  ::sigaction(SIGALRM, &action, nullptr);
  const itimerval often = {{0, 20'000}, {0, 20'000}};
  ::setitimer(ITIMER_REAL, &often, nullptr);
  return xb::ScopeGuard([] {
    const itimerval never{};
    ::setitimer(ITIMER_REAL, &never, nullptr);
  });
}

}  // namespace

TEST_CASE_METHOD(Attaching, "every form of send and receive serves") {
  const RouteSocket socket;
  for (size_t form = 0; form < std::size(kSendForms); ++form) {
    CAPTURE(form);
    const auto exchange = [&](Bytes request) {
      Pieces out(request);
      REQUIRE(kSendForms[form](socket.fd(), out) == std::ssize(request));
      Bytes reply(8192);
      Pieces in(reply);
      reply.resize(must(outcome_of(kReceiveForms[form](socket.fd(), in)), "receive"));
      return reply;
    };
    const int program = form % 2 == 0 ? first : second;
    CHECK_THAT(outcome_of_ack(exchange(xdp_request(v0, program).bytes())), Succeeds());
    CHECK(XdpReport::in(exchange(LinkRequest(RTM_GETLINK, v0, 0).bytes())) ==
          XdpReport::native(program));
  }
}

TEST_CASE_METHOD(Attaching, "a batch carries several datagrams each way") {
  const RouteSocket socket;
  Bytes requests[] = {xdp_request(v0, first).bytes(), LinkRequest(RTM_GETLINK, v0, 0).bytes()};
  Pieces out[] = {Pieces(requests[0]), Pieces(requests[1])};
  mmsghdr sent[] = {out[0].batch, out[1].batch};
  REQUIRE(::sendmmsg(socket.fd(), sent, 2, 0) == 2);
  CHECK(sent[1].msg_len == requests[1].size());

  std::vector<Bytes> replies(3, Bytes(8192));
  Pieces in[] = {Pieces(replies[0]), Pieces(replies[1]), Pieces(replies[2])};
  mmsghdr received[] = {in[0].batch, in[1].batch, in[2].batch};
  REQUIRE(::recvmmsg(socket.fd(), received, 3, MSG_WAITFORONE, nullptr) == 2);
  CHECK_THAT(outcome_of_ack(ByteView(replies[0]).first(received[0].msg_len)), Succeeds());
  CHECK(XdpReport::in(ByteView(replies[1]).first(received[1].msg_len)) == XdpReport::native(first));
}

TEST_CASE_METHOD(Attaching, "a receive reports its sender, its control data and what it cut off") {
  const RouteSocket socket;
  socket.enable(NETLINK_PKTINFO);
  const sockaddr_nl kernel = {.nl_family = AF_NETLINK};
  REQUIRE(::connect(socket.fd(), reinterpret_cast<const sockaddr*>(&kernel), sizeof(kernel)) == 0);
  socket.send(xdp_request(v0, first).bytes());

  Bytes buffer(20);
  Pieces in(buffer);
  sockaddr_nl sender = {.nl_pid = 99};
  cmsghdr control[4] = {};
  msghdr& header = in.batch.msg_hdr;
  header = {&sender, sizeof(sender), in.vector, 2, control, sizeof(control)};
  CHECK(::recvmsg(socket.fd(), &header, MSG_PEEK | MSG_TRUNC) == NLMSG_LENGTH(sizeof(nlmsgerr)));
  CHECK(header.msg_flags == MSG_TRUNC);
  CHECK(header.msg_namelen == sizeof(sender));
  CHECK(sender.nl_pid == 0);
  CHECK(header.msg_controllen == CMSG_SPACE(sizeof(nl_pktinfo)));
  CHECK(control[0].cmsg_type == NETLINK_PKTINFO);

  CHECK(::read(socket.fd(), buffer.data(), 0) == 0);
  header.msg_controllen = 0;
  CHECK(::recvmsg(socket.fd(), &header, 0) == 20);
  CHECK(header.msg_flags == (MSG_TRUNC | MSG_CTRUNC));
  CHECK_FALSE(socket.is_readable());
}

TEST_CASE("bad arguments on a route socket give the kernel's errno") {
  const RouteSocket socket(SOCK_DGRAM | SOCK_NONBLOCK);
  void* const nowhere = reinterpret_cast<void*>(8);
  char byte = 0;
  CHECK_THAT(Handle(::socket(AF_NETLINK, SOCK_STREAM, NETLINK_ROUTE)), FailsWith(ESOCKTNOSUPPORT));
  CHECK_THAT(outcome_of(::recv(socket.fd(), &byte, 1, 0)), FailsWith(EAGAIN));
  CHECK_THAT(outcome_of(::recv(socket.fd(), &byte, 1, MSG_OOB)), FailsWith(EOPNOTSUPP));
  CHECK_THAT(outcome_of(::send(socket.fd(), nowhere, 32, 0)), FailsWith(EFAULT));
  CHECK_THAT(outcome_of(::recvmsg(socket.fd(), static_cast<msghdr*>(nowhere), 0)),
             FailsWith(EFAULT));
  const Bytes huge(16 << 20);
  CHECK_THAT(outcome_of(::send(socket.fd(), huge.data(), huge.size(), 0)), FailsWith(EMSGSIZE));
  socket.send(LinkRequest(RTM_GETLINK, kLoopback, 0).bytes());
  CHECK_THAT(outcome_of(::recv(socket.fd(), nowhere, 32, 0)), FailsWith(EFAULT));
  CHECK_FALSE(socket.is_readable());
  CHECK(::fcntl(socket.fd(), F_GETFD) == 0);
  CHECK(::fcntl(RouteSocket(SOCK_RAW | SOCK_CLOEXEC).fd(), F_GETFD) == FD_CLOEXEC);
}

TEST_CASE_METHOD(Attaching, "a dump of many links fits a buffer of one page") {
  shell("for i in $(seq 12); do echo link add a$i type veth peer name b$i; done | ip -batch -");
  REQUIRE_THAT(set_xdp(ifindex_of("b7"), first), Succeeds());
  const RouteSocket socket;
  socket.send(LinkRequest(RTM_GETLINK, 0, NLM_F_DUMP).bytes());
  std::vector<XdpReport> reports;
  for (const Bytes& link : socket.receive_dump(4096)) reports.push_back(XdpReport::in(link));
  CHECK(std::count(reports.begin(), reports.end(), XdpReport{}) == 25);
  CHECK(std::count(reports.begin(), reports.end(), XdpReport::native(first)) == 1);
}

TEST_CASE_METHOD(Attaching, "a blocked receive ends by a timeout, a signal or a datagram") {
  const RouteSocket socket;
  Bytes buffer(4096);
  const auto receive = [&] { return outcome_of(::recv(socket.fd(), buffer.data(), 4096, 0)); };
  SECTION("a timeout") {
    const timeval timeout = {0, 30'000};
    REQUIRE(::setsockopt(socket.fd(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0);
    CHECK_THAT(receive(), FailsWith(EAGAIN));
  }
  SECTION("a signal") {
    const auto interrupting = keep_interrupting(0);
    CHECK_THAT(receive(), FailsWith(EINTR));
  }
  SECTION("a datagram, while signals restart the call") {
    const auto interrupting = keep_interrupting(SA_RESTART);
    const Bytes request = xdp_request(v0, first).bytes();
    const std::jthread sender([&] {
      std::this_thread::sleep_for(100ms);
      ::send(socket.fd(), request.data(), request.size(), 0);
    });
    REQUIRE_THAT(receive(), Succeeds());
    CHECK_THAT(outcome_of_ack(buffer), Succeeds());
  }
}

TEST_CASE_METHOD(Attaching, "a duplicate of a route socket serves as well") {
  const RouteSocket socket;
  const Handle plain(::dup(socket.fd()));
  const Handle closing(::fcntl(socket.fd(), F_DUPFD_CLOEXEC, 3));
  CHECK(::fcntl(plain, F_GETFD) == 0);
  CHECK(::fcntl(closing, F_GETFD) == FD_CLOEXEC);
  CHECK_THAT(attach_through(plain, v0, first), Succeeds());
  CHECK_THAT(attach_through(closing, v0, second), Succeeds());
  CHECK(xdp_of(v0) == XdpReport::native(second));
  CHECK_THAT(Handle(::fcntl(socket.fd(), F_DUPFD, -1)), FailsWith(EINVAL));
}

TEST_CASE_METHOD(Attaching, "a route socket serves under a low limit of open files") {
  const auto limit = limit_open_files(64);
  CHECK_THAT(set_xdp(v0, first), Succeeds());
  rlimit after{};
  ::getrlimit(RLIMIT_NOFILE, &after);
  CHECK(after.rlim_cur == 64);
}

TEST_CASE_METHOD(Attaching, "a process with many files can use them all, and a route socket") {
  const auto limit = limit_open_files(4096);
  int ends[2];
  REQUIRE(::socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  const Handle near(ends[0]);
  const Handle far(ends[1]);
  std::vector<Handle> copies;
  while (copies.empty() || copies.back().fd() < 1100) copies.emplace_back(::dup(near));

  for (size_t form = 0; form < std::size(kSendForms); ++form) {
    const int fd = 1000 + static_cast<int>(form);
    Bytes sent = xdp_request(v0, first).bytes();
    Bytes received(sent.size());
    Pieces out(sent);
    Pieces in(received);
    CHECK(kSendForms[form](fd, out) == std::ssize(sent));
    REQUIRE(::read(far, received.data(), received.size()) == std::ssize(sent));
    REQUIRE(::write(far, received.data(), received.size()) == std::ssize(sent));
    CHECK(kReceiveForms[form](fd, in) == std::ssize(sent));
    CHECK(received == sent);
  }
  CHECK(Handle(::dup(1000)).fd() == 1101);
  CHECK(xdp_of(v0) == XdpReport{});
  CHECK_THAT(set_xdp(v0, first), Succeeds());
}

TEST_CASE("threads that open route sockets at once each get their own") {
  std::vector<std::vector<int>> opened(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(opened.size());
    for (std::vector<int>& fds : opened) {
      threads.emplace_back([&fds] {
        while (fds.size() < 12) fds.push_back(::socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
      });
    }
  }
  for (const std::vector<int>& fds : opened) {
    for (const int fd : fds) CHECK(::close(fd) == 0);
  }
}

}  // namespace compat
