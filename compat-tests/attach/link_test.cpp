// XDP links.
#include <fstream>

#include "compat-tests/attach/fixture.hpp"

namespace compat {
namespace {

Outcome update_link(int link, int program, std::optional<int> expected = {}) {
  abi::Attr attr{};
  auto& update = attr.classic.link_update;
  update.link_fd = link;
  update.new_prog_fd = program;
  update.flags = expected ? BPF_F_REPLACE : 0;
  update.old_prog_fd = expected.value_or(0);
  return bpf(BPF_LINK_UPDATE, attr);
}

Outcome detach_link(int link) {
  abi::Attr attr{};
  attr.classic.link_detach.link_fd = link;
  return bpf(BPF_LINK_DETACH, attr);
}

}  // namespace

TEST_CASE_METHOD(Attaching, "a link attaches until it is closed") {
  for (int round = 0; round < 3; ++round) {
    Handle link = link_xdp(first, v0);
    REQUIRE_THAT(link, Succeeds());
    const auto info = info_of<bpf_link_info>(link);
    CHECK(info.type == BPF_LINK_TYPE_XDP);
    CHECK(info.prog_id == id_of(first));
    CHECK(info.xdp.ifindex == static_cast<u32>(v0));
    CHECK(xdp_of(v0) == XdpReport::native(first));
    link.close();
    // The next attach must not need a query to find the interface free.
    if (round != 0) CHECK(xdp_of(v0) == XdpReport{});
  }
}

TEST_CASE_METHOD(Attaching, "netlink cannot touch a link's program, but BPF_LINK_DETACH can") {
  const Handle link = link_xdp(first, v0);
  check_refusal(set_xdp(v0, -1), EBUSY, "Can't replace active BPF XDP link");
  check_refusal(set_xdp(v0, second), EBUSY, "Can't replace active BPF XDP link");
  CHECK_THAT(link_xdp(second, v0), FailsWith(EBUSY));
  CHECK_THAT(link_xdp(second, v0, XDP_FLAGS_SKB_MODE), FailsWith(EEXIST));

  REQUIRE_THAT(detach_link(link), Succeeds());
  CHECK(xdp_of(v0) == XdpReport{});
  CHECK(info_of<bpf_link_info>(link).xdp.ifindex == 0);
  CHECK(info_of<bpf_link_info>(link).prog_id == id_of(first));
  CHECK_THAT(update_link(link, second), FailsWith(ENOLINK));

  REQUIRE_THAT(set_xdp(v0, second), Succeeds());
  CHECK_THAT(link_xdp(first, v0), FailsWith(EBUSY));
  CHECK_THAT(detach_link(link), Succeeds());
  CHECK(xdp_of(v0) == XdpReport::native(second));
}

TEST_CASE_METHOD(Attaching, "a program that is bound to a device runs only there, and natively") {
  SKIP_BEFORE_LINUX(6, 3, "programs that are bound to a device");
  const auto load_for = [](int ifindex) {
    const Code code = returning(XDP_PASS);
    abi::Attr attr{};
    attr.prog_load.prog_type = BPF_PROG_TYPE_XDP;
    attr.prog_load.insns = address_of(code.instructions.data());
    attr.prog_load.insn_cnt = code.size();
    attr.prog_load.license = address_of("GPL");
    attr.prog_load.prog_flags = abi::kProgXdpDevBoundOnly;
    attr.prog_load.prog_ifindex = ifindex;
    return Handle(bpf(BPF_PROG_LOAD, attr));
  };
  CHECK_THAT(load_for(1000), FailsWith(EINVAL));
  CHECK_THAT(load_for(kLoopback), FailsWith(EOPNOTSUPP));
  const Handle bound = load_for(v0);
  check_refusal(set_xdp(kLoopback, bound), EINVAL, "Program bound to different device");
  CHECK_THAT(link_xdp(bound, v0, XDP_FLAGS_SKB_MODE), FailsWith(EINVAL));
  CHECK_THAT(test_run(bound), FailsWith(EINVAL));
  CHECK_THAT(update(create_map({.type = BPF_MAP_TYPE_PROG_ARRAY}), 0, bound.fd()),
             FailsWith(EINVAL));
  CHECK_THAT(link_xdp(bound, v0), Succeeds());
}

TEST_CASE_METHOD(Attaching, "a link's program can be updated") {
  const Handle link = link_xdp(first, v0, XDP_FLAGS_SKB_MODE);
  CHECK_THAT(update_link(link, second, second.fd()), FailsWith(EPERM));
  CHECK_THAT(update_link(link, load_program(returning(0), {.type = BPF_PROG_TYPE_SOCKET_FILTER})),
             FailsWith(EINVAL));
  CHECK_THAT(
      update_link(link, load_program(returning(0), {.expected_attach_type = BPF_XDP_DEVMAP})),
      FailsWith(EINVAL));
  CHECK_THAT(update_link(link, first), Succeeds());
  REQUIRE_THAT(update_link(link, second, first.fd()), Succeeds());
  CHECK(xdp_of(v0) == XdpReport::generic(second));
  CHECK(info_of<bpf_link_info>(link).prog_id == id_of(second));
}

TEST_CASE_METHOD(Attaching, "a link needs an interface, and takes one mode and no other flag") {
  CHECK_THAT(link_xdp(first, 0), FailsWith(EINVAL));
  CHECK_THAT(link_xdp(first, 9999), FailsWith(EINVAL));
  CHECK_THAT(link_xdp(first, v0, XDP_FLAGS_UPDATE_IF_NOEXIST), FailsWith(EINVAL));
  CHECK_THAT(link_xdp(first, v0, XDP_FLAGS_SKB_MODE | XDP_FLAGS_DRV_MODE), FailsWith(EINVAL));
  CHECK_THAT(link_xdp(first, kLoopback, XDP_FLAGS_DRV_MODE), FailsWith(EOPNOTSUPP));
  CHECK(xdp_of(v0) == XdpReport{});
}

TEST_CASE_METHOD(Attaching, "a pin holds a link") {
  const PrivateBpffs bpffs;
  REQUIRE_THAT(pin(link_xdp(first, v0), bpffs / "link"), Succeeds());
  CHECK(xdp_of(v0) == XdpReport::native(first));
  REQUIRE(::unlink((bpffs / "link").c_str()) == 0);
  CHECK(wait_until([&] { return xdp_of(v0) == XdpReport{}; }));
}

TEST_CASE_METHOD(Attaching, "a link outlives its interface") {
  const Handle link = link_xdp(first, v0);
  shell("ip link delete v0");
  CHECK(info_of<bpf_link_info>(link).xdp.ifindex == 0);
  CHECK_THAT(update_link(link, second), FailsWith(ENOLINK));
  CHECK_THAT(detach_link(link), Succeeds());
}

TEST_CASE_METHOD(Attaching, "a link's fdinfo names its program and interface", "[.procfs]") {
  const Handle link = link_xdp(first, v0);
  std::string fdinfo;
  std::getline(std::ifstream("/proc/self/fdinfo/" + std::to_string(link.fd())), fdinfo, '\0');
  CHECK_THAT(fdinfo,
             Catch::Matchers::EndsWith("link_type:\txdp\nlink_id:\t" + std::to_string(id_of(link)) +
                                       "\nprog_tag:\t" + hex(info_of<bpf_prog_info>(first).tag) +
                                       "\nprog_id:\t" + std::to_string(id_of(first)) +
                                       "\nifindex:\t" + std::to_string(v0) + "\n"));
}

}  // namespace compat
