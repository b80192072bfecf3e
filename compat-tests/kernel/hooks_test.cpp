// Programs on hooks other than XDP, and their fds, ids, pins and links.
#include <sys/socket.h>
#include <unistd.h>

#include "compat-tests/kernel/fixture.hpp"

namespace compat {
namespace {

std::vector<u32> all_ids(u32 command) {
  std::vector<u32> ids;
  abi::Attr attr{};
  for (; bpf(command, attr).ok(); attr.by_id.id = attr.by_id.next_id)
    ids.push_back(attr.by_id.next_id);
  return ids;
}

std::vector<u32> programs_on(int ifindex) {
  std::vector<u32> ids(8);
  abi::Attr attr{};
  attr.classic.query = {.target_fd = static_cast<u32>(ifindex),
                        .attach_type = abi::kAttachTcxIngress,
                        .prog_ids = address_of(ids.data()),
                        .prog_cnt = 8};
  must(bpf(BPF_PROG_QUERY, attr), "query");
  ids.resize(attr.classic.query.prog_cnt);
  return ids;
}

}  // namespace

TEST_CASE_METHOD(Hooks, "a socket filter drops and counts") {
  const Handle filter =
      load_program({count_in(counter), returning(0)}, {.type = BPF_PROG_TYPE_SOCKET_FILTER});
  const RawSocket filtered = veth.host_socket();
  const int number = filter;
  REQUIRE_THAT(
      outcome_of(::setsockopt(filtered.fd(), SOL_SOCKET, SO_ATTACH_BPF, &number, sizeof(number))),
      Succeeds());
  send_one();
  CHECK(wait_until([&] { return value_at<u64>(counter, 0) == 1; }));
  CHECK_FALSE(filtered.receive(0ms));
}

TEST_CASE_METHOD(Hooks,
                 "a tc link has ids and a pin like any other, and ends with its last holder") {
  NEEDS_TCX();
  const PrivateBpffs bpffs;
  Handle program = load_tc(count_in(counter));
  const u32 program_id = id_of(program);
  Handle link = link_tc(program, v0);
  const u32 link_id = id_of(link);
  CHECK(id_of(program) == program_id);
  CHECK(info_of<bpf_link_info>(link).prog_id == program_id);
  REQUIRE_THAT(pin(link, bpffs / "link"), Succeeds());
  link.close();
  program.close();

  CHECK(programs_on(v0) == std::vector{program_id});
  CHECK_THAT(all_ids(BPF_PROG_GET_NEXT_ID), Catch::Matchers::VectorContains(program_id));
  CHECK_THAT(all_ids(BPF_LINK_GET_NEXT_ID), Catch::Matchers::VectorContains(link_id));
  CHECK(id_of(get_pinned(bpffs / "link")) == link_id);
  u32 map_id = 0;
  bpf_prog_info info{.nr_map_ids = 1, .map_ids = address_of(&map_id)};
  u32 size = sizeof(info);
  REQUIRE_THAT(get_info(open_by_id(BPF_PROG_GET_FD_BY_ID, program_id), &info, size), Succeeds());
  CHECK(map_id == id_of(counter));
  send_one();
  CHECK(value_at<u64>(counter, 0) == 1);

  REQUIRE_THAT(outcome_of(::unlink((bpffs / "link").c_str())), Succeeds());
  CHECK(wait_until([&] { return programs_on(v0).empty(); }));
  CHECK(wait_until([&] { return !open_by_id(BPF_PROG_GET_FD_BY_ID, program_id).ok(); }));
}

TEST_CASE_METHOD(Hooks, "a tc link's program can be replaced") {
  NEEDS_TCX();
  const Handle link = link_tc(load_tc(), v0);
  const Handle counting = load_tc(count_in(counter));
  abi::Attr attr{};
  attr.classic.link_update.link_fd = link;
  attr.classic.link_update.new_prog_fd = counting;
  REQUIRE_THAT(bpf(BPF_LINK_UPDATE, attr), Succeeds());
  send_one();
  CHECK(value_at<u64>(counter, 0) == 1);
}

TEST_CASE_METHOD(Hooks, "a program fits only its own hook") {
  NEEDS_TCX();
  CHECK_THAT(link_tc(load_program(returning(XDP_PASS)), v0), FailsWith(EINVAL));
  CHECK_THAT(link_xdp(load_tc(), v0), FailsWith(EINVAL));
  CHECK_THAT(link_tc(counter, v0), FailsWith(EINVAL));
}

TEST_CASE("a map of the kernel's sockets works") {
  const Handle map = create_map({.type = BPF_MAP_TYPE_SOCKMAP, .value_size = 8});
  const VethPair veth;
  const Handle socket(::socket(AF_INET, SOCK_STREAM, 0));
  must(outcome_of(::listen(socket, 1)), "listen");
  REQUIRE_THAT(update(map, 0, static_cast<u64>(socket.fd())), Succeeds());
  u64 cookie = 0;
  socklen_t size = sizeof(cookie);
  must(outcome_of(::getsockopt(socket, SOL_SOCKET, SO_COOKIE, &cookie, &size)), "SO_COOKIE");
  CHECK(value_at<u64>(open_by_id(BPF_MAP_GET_FD_BY_ID, id_of(map)), 0) == cookie);
}

}  // namespace compat
