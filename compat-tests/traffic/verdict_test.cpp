#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <linux/if_link.h>
#include <sched.h>
#include <sys/socket.h>

#include <bit>

#include "compat-tests/traffic/numbered_stream.hpp"
#include "compat-tests/traffic/rig.hpp"

namespace compat {
namespace {

Handle udp_socket_in(const NetworkNamespace& where) {
  const NetworkNamespace::Visit visit(where);
  return Handle(outcome_of(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
}

sockaddr socket_address(const char* address, u16 port) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, htons(port), {inet_addr(address)}});
}

ssize_t next_datagram_size(int socket) {
  char text[32];
  ssize_t size = -1;
  wait_until([&] { return (size = ::recv(socket, text, sizeof(text), 0)) >= 0; });
  return size;
}

void send_udp(const VethPair& veth, u16 port) {
  const sockaddr address = socket_address("10.0.0.1", port);
  REQUIRE(::sendto(udp_socket_in(veth.peer), "hello", 5, 0, &address, sizeof(address)) == 5);
}

}  // namespace

TEST_CASE("each verdict takes a frame to its place, in either mode") {
  const Rig rig("obey", {}, GENERATE(XDP_FLAGS_DRV_MODE, XDP_FLAGS_SKB_MODE));
  for (const size_t size : {16, 60, 61, 1514}) {
    rig.set({.verdict = XDP_PASS});
    rig.wire.send(test_frame(size));
    CHECK(rig.stack.receive() == test_frame(size));
    CHECK(rig.seen("at_ingress").size == size);

    rig.set({.verdict = XDP_TX});
    rig.wire.send(test_frame(size));
    CHECK(rig.wire.receive() == test_frame(size));
  }
  for (const u32 verdict : std::initializer_list<u32>{XDP_DROP, XDP_ABORTED, XDP_REDIRECT}) {
    rig.set({.verdict = verdict});
    rig.wire.send(test_frame());
    CHECK(rig.stack_got_nothing());
  }
  CHECK_FALSE(rig.wire.receive(0ms));
  CHECK(rig.seen("at_ingress").runs == 11);
  CHECK(rig.seen("at_ingress").ingress_ifindex == static_cast<u32>(rig.veth.ifindex()));
}

TEST_CASE("a frame leaves with the size that the program gave it") {
  const Rig rig;
  const Bytes sent = test_frame(300);
  for (const u32 verdict : {XDP_PASS, XDP_TX}) {
    for (const auto& [head, tail] : {std::pair(-200, 0), {20, 0}, {0, -250}, {0, 8}, {-8, -8}}) {
      CAPTURE(verdict, head, tail);
      rig.set({.verdict = verdict, .head = head, .tail = tail});
      rig.wire.send(sent);
      const std::optional<Bytes> got = (verdict == XDP_PASS ? rig.stack : rig.wire).receive();
      REQUIRE(got);
      REQUIRE(got->size() == sent.size() - head + tail);
      CHECK(got->back() == (tail > 0 ? 0 : sent[sent.size() + tail - 1]));
      CHECK(got->at(40 - head) == sent[40]);
    }
  }
}

TEST_CASE("a long run of frames keeps its order") {
  const Rig rig;
  const u32 verdict = GENERATE(XDP_PASS, XDP_TX);
  const OnCpu one_cpu(::sched_getcpu());
  rig.set({.verdict = verdict});
  // More in all than any ring holds, so that every buffer is used again.
  for (int round = 0; round < 150; ++round) {
    for (size_t size = 60; size < 160; ++size) rig.wire.send(test_frame(size));
    for (size_t size = 60; size < 160; ++size) {
      if ((verdict == XDP_PASS ? rig.stack : rig.wire).receive() != test_frame(size)) {
        FAIL("frame " << size << " of round " << round);
      }
    }
  }
  CHECK(rig.seen("at_ingress").runs == 15000);
}

TEST_CASE("replacing the program under traffic loses and reorders no frame") {
  const VethPair veth;
  const std::array programs{load_program(returning(XDP_TX)),
                            load_program({mov(r1, 1), returning(XDP_TX)})};
  const Handle link = link_xdp(programs[0], veth.ifindex());
  NumberedStream stream(veth.peer_socket());
  for (u32 swap = 1; swap <= 1000; ++swap) {
    if (swap % 10 == 0) REQUIRE(stream.makes_progress());
    must(outcome_of(bpf_link_update(link, programs[swap % 2], nullptr)), "replace");
  }
  const NumberedStream::Totals totals = stream.stop();
  CHECK(totals.received == totals.sent);
  CHECK(totals.out_of_order == 0);
}

TEST_CASE("every queue is served, and the program sees which") {
  const Rig rig("note_queue", {.queues = 4});
  CHECK(wait_until([&] {
    send_udp(rig.veth, 9);
    return rig.object.read<u32>("queues_seen") == 0b1111;
  }));
}

TEST_CASE("a checksum that the sender left to its device stays excused") {
  const Rig rig("change_port");
  rig.set({.target = 2000});
  const Handle server = udp_socket_in(rig.veth.host);
  const sockaddr address = socket_address("10.0.0.1", 2000);
  REQUIRE(::bind(server, &address, sizeof(address)) == 0);

  send_udp(rig.veth, 7);
  CHECK(next_datagram_size(server) == 5);

  // A complete checksum is verified, and the program has made it wrong.
  rig.wire.send(ip_frame({.destination_port = 7, .payload = Bytes(1)}));
  rig.wire.send(ip_frame({.destination_port = 2000, .payload = Bytes(2)}));
  CHECK(next_datagram_size(server) == 2);
}

TEST_CASE("an interface whose frames could not be received is refused") {
  const VethPair veth({.mtu = 9000});
  const Handle program = load_program(returning(XDP_PASS), {.flags = BPF_F_XDP_HAS_FRAGS});
  for (const u32 mode : {XDP_FLAGS_DRV_MODE, XDP_FLAGS_SKB_MODE}) {
    CHECK_THAT(link_xdp(program, veth.ifindex(), mode),
               FailsWith(carries_jumbo_frames() ? 0 : EOPNOTSUPP));
  }
  const RawSocket stack = veth.host_socket();
  veth.peer_socket().send(test_frame(9014));
  CHECK(stack.receive() == test_frame(9014));
}

TEST_CASE(
    "passed frames reach the stack beside a qdisc of the host's, which outlasts the program") {
  const std::string kind = GENERATE("clsact", "ingress");
  const VethPair veth;
  shell("tc qdisc add dev v0 " + kind);
  const Handle link = link_xdp(load_program(returning(XDP_PASS)), veth.ifindex());
  REQUIRE_THAT(link, Succeeds());

  const RawSocket stack = veth.host_socket();
  veth.peer_socket().send(test_frame());
  CHECK(stack.receive() == test_frame());
  must(outcome_of(bpf_link_detach(link)), "detach");
  CHECK_THAT(shell("tc qdisc show dev v0"), Catch::Matchers::ContainsSubstring(kind));
}

TEST_CASE("the loopback interface runs a program once for each packet") {
  const NetworkNamespace network;
  const NetworkNamespace::Visit visit(network);
  const Handle counter = create_array({.value_size = 8});
  const Handle pass = load_program({count_in(counter), returning(XDP_PASS)});
  const Handle drop = load_program({count_in(counter), returning(XDP_DROP)});
  const Handle link = link_xdp(drop, ifindex_of("lo"));
  REQUIRE_THAT(link, Succeeds());

  const Handle socket = udp_socket_in(network);
  const sockaddr self = socket_address("127.0.0.1", 2000);
  REQUIRE(::bind(socket, &self, sizeof(self)) == 0);
  REQUIRE(::sendto(socket, "lost", 4, 0, &self, sizeof(self)) == 4);
  REQUIRE(wait_until([&] { return value_at<u64>(counter, 0) == 1; }));

  must(outcome_of(bpf_link_update(link, pass, nullptr)), "replace");
  REQUIRE(::sendto(socket, "hello", 5, 0, &self, sizeof(self)) == 5);
  CHECK(next_datagram_size(socket) == 5);
  CHECK(value_at<u64>(counter, 0) == 2);
}

TEST_CASE("jumbo frames reach a program in fragments") {
  SKIP_UNLESS(carries_jumbo_frames(), "Linux before 6.6 lacks XDP_USE_SG");
  const Rig rig("obey_with_frags", {.mtu = 9000});
  const Branch branch(rig, "b0", 9000);
  for (const u32 verdict : {XDP_PASS, XDP_TX, XDP_REDIRECT}) {
    if (verdict == XDP_REDIRECT) {
      SKIP_UNLESS(behaves_as_at_least(6, 3), "Linux before 6.3 does not redirect fragments");
    }
    const RawSocket& end = verdict == XDP_PASS ? rig.stack
                           : verdict == XDP_TX ? rig.wire
                                               : branch.wire;
    for (const int tail : {0, -1, -3000, -8900}) {
      CAPTURE(verdict, tail);
      rig.set({.verdict = verdict, .target = branch.ifindex, .tail = tail});
      rig.wire.send(test_frame(9014));
      CHECK(end.receive() == test_frame(9014 + tail));
      CHECK(rig.seen("at_ingress").size == 9014);
      CHECK_FALSE(rig.seen("at_ingress").is_linear);
    }
  }
}

TEST_CASE("a program without fragments takes jumbo frames only in generic mode, in one piece") {
  SKIP_UNLESS(carries_jumbo_frames(), "Linux before 6.6 lacks XDP_USE_SG");
  Rig rig("obey", {.mtu = 9000}, XDP_FLAGS_SKB_MODE);
  for (const u32 verdict : {XDP_PASS, XDP_TX}) {
    rig.set({.verdict = verdict});
    rig.wire.send(test_frame(9014));
    CHECK((verdict == XDP_PASS ? rig.stack : rig.wire).receive() == test_frame(9014));
    CHECK(rig.seen("at_ingress").is_linear);
  }
  rig.link = Handle();
  CHECK_THAT(link_xdp(rig.object.program("obey"), rig.veth.ifindex(), XDP_FLAGS_DRV_MODE),
             FailsWith(ERANGE));
}

}  // namespace compat
