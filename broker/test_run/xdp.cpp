#include <linux/if_ether.h>

#include <algorithm>

#include "broker/test_run/arguments.hpp"

namespace xb::broker {
namespace {

constexpr u32 kMaxLiveBatch = 256;

Result<> check_xdp_options(const TestArguments& arguments, const Program& program) {
  const auto& attr = arguments.attr();
  const u32 attach_type = program.expected_attach_type();
  if (attach_type == BPF_XDP_DEVMAP || attach_type == BPF_XDP_CPUMAP) return fail(EINVAL);
  if ((attr.flags & ~BPF_F_TEST_XDP_LIVE_FRAMES) != 0) return fail(EINVAL);
  if ((program.record().flags & abi::kProgXdpDevBoundOnly) != 0) return fail(EINVAL);
  if (attr.flags == 0) return attr.batch_size == 0 ? Result<>() : fail(EINVAL);
  if (attr.batch_size > kMaxLiveBatch) return fail(E2BIG);
  return fail(EOPNOTSUPP, "test runs with live frames are not supported");
}

bool is_valid_layout(const xdp_md& md, u32 frame_size) {
  return md.data_meta == 0 && md.data <= md.data_end && md.data_end <= frame_size &&
         runtime::is_valid_metadata_size(md.data) &&
         md.data <= runtime::kXdpHeadroom - runtime::kReservedHeadroom;
}

Result<> check_receiver(const TestArguments& arguments, const xdp_md& md) {
  if (md.egress_ifindex != 0) return fail(EINVAL);
  const u32 queues =
      md.ingress_ifindex == 0 ? 1 : TRY(arguments.interface(md.ingress_ifindex)).rx_queues;
  if (md.rx_queue_index >= queues) return fail(EINVAL);
  return {};
}

}  // namespace

Result<> test_run_xdp(TestArguments& arguments, const Program& program) {
  TRY(check_xdp_options(arguments, program));
  const u32 frame_size = arguments.attr().data_size_in;
  xdp_md given = TRY(arguments.read_context<xdp_md>()).value_or(xdp_md{.data_end = frame_size});
  if (!is_valid_layout(given, frame_size) || frame_size - given.data < ETH_HLEN)
    return fail(EINVAL);
  TRY(check_receiver(arguments, given));

  xdp_md md = given;
  // The metadata lies in the headroom, so it takes no room from the frame.
  md.data_end = std::min(md.data_end, protocol::kTestPageRoom - runtime::kXdpHeadroom + md.data);
  if (md.ingress_ifindex == 0) md.ingress_ifindex = TestArguments::kLoopbackIndex;
  auto frame = TRY(arguments.read_frame(md.data_end));
  const protocol::TestContext after =
      TRY(arguments.run(program, md.ingress_ifindex,
                        {.context = protocol::XdpTestContext{md}, .frame = std::move(frame)}));

  const auto* result = std::get_if<protocol::XdpTestContext>(&after);
  if (result == nullptr) return fail(EPROTO, "the dataplane answered with another context");
  given.data = result->md.data;
  given.data_end = result->md.data_end;
  return arguments.write_context(bytes_of(given));
}

}  // namespace xb::broker
