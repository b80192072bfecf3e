// SYN cookies, which must be those that the kernel's own stack and SYNPROXY take.
#include <netinet/tcp.h>

#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

struct Cookies {
  [[nodiscard]] Bytes segment(u32 sequence, u32 acknowledged) const {
    Bytes frame = ip_frame({.source = is_ipv6 ? "fd00::2" : "10.0.0.2",
                            .destination = is_ipv6 ? "fd00::1" : "10.0.0.1",
                            .protocol = IPPROTO_TCP,
                            .tcp_flags = static_cast<u8>(acknowledged == 0 ? TH_SYN : TH_ACK),
                            .payload = Bytes(80)});
    const std::array numbers{htonl(sequence), htonl(acknowledged)};
    std::memcpy(&frame[is_ipv6 ? 58 : 38], numbers.data(), sizeof(numbers));
    return frame;
  }
  i64 ask(bool checks, const Bytes& frame, u32 tcp_size = 20) const {
    object.write<int>("checks", checks ? 1 : 0);
    object.write<int>("is_ipv6", is_ipv6 ? 1 : 0);
    object.write("tcp_size", tcp_size);
    REQUIRE(verdict_of(object.program("ask"), frame) == XDP_PASS);
    return object.read<i64>("answer");
  }

  bool is_ipv6;
  Object object = Object::load("cookies");
};

}  // namespace

TEST_CASE("a SYN cookie is taken back, and no other number") {
  const Cookies cookies{GENERATE(false, true)};
  const i64 made = cookies.ask(false, cookies.segment(1000, 0));
  REQUIRE(made > 0);
  CHECK(made >> 32 == (cookies.is_ipv6 ? 1220 : 536));  // The MSS, which this SYN does not name.
  const auto cookie = static_cast<u32>(made);
  CHECK(cookies.ask(true, cookies.segment(1001, cookie + 1)) == 0);
  CHECK(cookies.ask(true, cookies.segment(1001, cookie + 100)) == -EACCES);
  for (const u32 wrong_size : {19, 24})
    CHECK(cookies.ask(false, cookies.segment(1000, 0), wrong_size) == -EINVAL);
}

TEST_CASE("a tc program takes the cookie that an XDP program has made") {
  const Cookies cookies{false};
  const auto cookie = static_cast<u32>(cookies.ask(false, cookies.segment(1000, 0)));
  const Code check = {mov(r1, r6),
                      add(r1, 14),
                      mov(r2, r6),
                      add(r2, 34),
                      call(BPF_FUNC_tcp_raw_check_syncookie_ipv4),
                      exit_program()};
  const Handle probe =
      load_program({load(BPF_W, r6, r1, offsetof(__sk_buff, data)),
                    load(BPF_W, r3, r1, offsetof(__sk_buff, data_end)), mov(r4, r6), add(r4, 54),
                    skip_if(BPF_JGT, r4, r3, check), returning(1)},
                   {.type = BPF_PROG_TYPE_SCHED_CLS});
  CHECK(verdict_of(probe, cookies.segment(1001, cookie + 1)) == 0);
}

}  // namespace compat
