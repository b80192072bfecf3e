#include <fcntl.h>
#include <linux/capability.h>

#include "compat-tests/programs/raw_load.hpp"

namespace compat {

TEST_CASE("bpf() checks the size and the tail of its attributes") {
  Bytes attr(8192);
  CHECK_THAT(bpf(BPF_MAP_FREEZE, attr.data(), 4097), FailsWith(E2BIG));
  CHECK_THAT(bpf(BPF_MAP_FREEZE, nullptr, 16), FailsWith(EFAULT));
  CHECK_THAT(bpf(1000, attr.data(), 16), FailsWith(EINVAL));
  attr[4000] = 1;
  CHECK_THAT(bpf(BPF_MAP_FREEZE, attr.data(), 4096), FailsWith(E2BIG));
}

static void observe_each_word(Transcript& transcript, u32 command) {
  for (size_t word = 1; word < sizeof(abi::Attr) / 4; ++word) {
    abi::Attr attr{};
    attr.by_id.id = 0x7ffffff0;
    attr.bytes[word * 4] = 1;
    transcript.observe("command " + std::to_string(command) + ", word " + std::to_string(word),
                       bpf(command, attr));
  }
}

TEST_CASE("each command refuses a byte past its last field") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  // Each of these gives another errno for an fd or id that does not exist.
  for (const u32 command :
       {BPF_MAP_LOOKUP_ELEM, BPF_MAP_UPDATE_ELEM, BPF_MAP_DELETE_ELEM, BPF_MAP_GET_NEXT_KEY,
        BPF_PROG_TEST_RUN, BPF_OBJ_GET_INFO_BY_FD, BPF_MAP_FREEZE, BPF_LINK_UPDATE, BPF_LINK_DETACH,
        BPF_PROG_BIND_MAP, BPF_PROG_GET_FD_BY_ID, BPF_MAP_GET_FD_BY_ID, BPF_LINK_GET_FD_BY_ID,
        BPF_BTF_GET_FD_BY_ID, BPF_MAP_LOOKUP_AND_DELETE_ELEM}) {
    observe_each_word(transcript, command);
  }
}

TEST_CASE("creating a link refuses a byte past its last field") {
  SKIP_BEFORE_LINUX(7, 3, "some fields, and the kernel judges a link for what is no XDP program");
  Transcript transcript;
  observe_each_word(transcript, BPF_LINK_CREATE);
}

TEST_CASE("an fd of the wrong kind is told from a closed one") {
  const Handle map = create_hash();
  const Handle program = load_program(returning(XDP_PASS));
  const Handle file(::open("/dev/null", O_RDONLY));
  Transcript transcript;
  for (const int fd : {map.fd(), program.fd(), file.fd(), static_cast<int>(kClosedFd), -1}) {
    for (const u32 command :
         {BPF_LINK_DETACH, BPF_LINK_UPDATE, BPF_PROG_BIND_MAP, BPF_LINK_CREATE}) {
      abi::Attr attr{};
      attr.classic.map_fd = fd;
      attr.classic.prog_bind_map.map_fd = command == BPF_PROG_BIND_MAP ? kClosedFd : 0;
      transcript.observe("command " + std::to_string(command), bpf(command, attr));
    }
    abi::Attr attr{};
    attr.raw_tracepoint.prog_fd = fd;
    transcript.observe("raw tracepoint", bpf(BPF_RAW_TRACEPOINT_OPEN, attr));
  }
  bpf_prog_info info{};
  u32 size = sizeof(info);
  CHECK_THAT(get_info(file, &info, size), FailsWith(EINVAL));
  CHECK_THAT(get_info(kClosedFd, &info, size), FailsWith(EBADFD));
}

TEST_CASE("walking and opening ids takes CAP_SYS_ADMIN") {
  const Handle program = load_program(returning(XDP_PASS));
  const u32 id = id_of(program);
  with_capabilities({CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON}, [&] {
    abi::Attr attr{};
    CHECK_THAT(bpf(BPF_PROG_GET_NEXT_ID, attr), FailsWith(EPERM));
    CHECK_THAT(open_by_id(BPF_PROG_GET_FD_BY_ID, id), FailsWith(EPERM));
    CHECK_THAT(bpf(BPF_ENABLE_STATS, attr), FailsWith(EPERM));
  });
}

TEST_CASE("a namespace's flow dissector hook is empty") {
  const Handle network(::open("/proc/self/ns/net", O_RDONLY));
  abi::Attr attr{};
  attr.prog_query = {.target = static_cast<u32>(network.fd()),
                     .attach_type = BPF_FLOW_DISSECTOR,
                     .attach_flags = 7,
                     .count = 0};
  REQUIRE_THAT(bpf(BPF_PROG_QUERY, attr), Succeeds());
  CHECK(attr.prog_query.count == 0);
  CHECK(attr.prog_query.attach_flags == 0);
  attr.prog_query.attach_type = BPF_XDP;
  CHECK_THAT(bpf(BPF_PROG_QUERY, attr), FailsWith(EINVAL));
  attr.prog_query = {.target = kClosedFd, .attach_type = BPF_FLOW_DISSECTOR};
  CHECK_THAT(bpf(BPF_PROG_QUERY, attr), FailsWith(EBADF));
}

TEST_CASE("BPF_PROG_ATTACH is not the way to attach XDP") {
  const Handle program = load_program(returning(XDP_PASS));
  abi::Attr attr{};
  attr.prog_attach = {
      .target = 1, .attach_bpf_fd = static_cast<u32>(program.fd()), .attach_type = BPF_XDP};
  CHECK_THAT(bpf(BPF_PROG_ATTACH, attr), FailsWith(EINVAL));
  CHECK_THAT(bpf(BPF_PROG_DETACH, attr), FailsWith(EINVAL));
}

}  // namespace compat
