#include "broker/netlink/ack.hpp"

namespace xb::broker {
namespace {

// Far above RTM_MAX, and "XB" in a trace.
constexpr u16 kEnvelopeType = 0x4258;

}  // namespace

Bytes build_ack(const NetlinkMessage& request, const Result<>& outcome, const AckStyle& style) {
  const bool quotes_request = !outcome && !style.capped;
  const bool explains = !outcome && style.extended && !outcome.error().why.empty();
  NetlinkRequest ack(nlmsghdr{
      .nlmsg_type = NLMSG_ERROR,
      .nlmsg_flags =
          static_cast<u16>((quotes_request ? 0 : NLM_F_CAPPED) | (explains ? NLM_F_ACK_TLVS : 0)),
      .nlmsg_seq = request.header.nlmsg_seq,
      .nlmsg_pid = style.port,
  });
  ack.append(bytes_of(nlmsgerr{outcome ? 0 : -outcome.error().code, request.header}));
  if (quotes_request) ack.append(request.payload());
  if (explains) ack.put(NLMSGERR_ATTR_MSG, outcome.error().why);
  return ack.bytes();
}

Bytes wrap_in_envelope(ByteView ack) {
  NetlinkRequest envelope(nlmsghdr{.nlmsg_type = kEnvelopeType,
                                   .nlmsg_flags = NLM_F_REQUEST,
                                   .nlmsg_seq = leading_value<nlmsghdr>(ack)->nlmsg_seq});
  envelope.append(ack);
  return envelope.bytes();
}

std::optional<ByteView> unwrap_envelope(const NetlinkMessage& reply) {
  const auto refusal = reply.fixed<nlmsgerr>();
  if (reply.type() != NLMSG_ERROR || !refusal || refusal->msg.nlmsg_type != kEnvelopeType) {
    return std::nullopt;
  }
  const auto quoted = split_messages(reply.payload().subspan(sizeof(nlmsgerr)));
  if (reply.has_flag(NLM_F_CAPPED) || quoted.empty()) return std::nullopt;
  return quoted.front().bytes;
}

}  // namespace xb::broker
