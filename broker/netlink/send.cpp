#include "broker/netlink/send.hpp"

#include <linux/capability.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/scope_guard.hpp"
#include "broker/calls/call_trace.hpp"
#include "broker/netlink/ack.hpp"
#include "broker/netlink/client_socket.hpp"
#include "broker/netlink/requests.hpp"
#include "broker/netlink/transfer.hpp"

namespace xb::broker {
namespace {

// For all the datagrams of one call. A socket's default send buffer is a fortieth of it.
constexpr u64 kMaxSendSize = 8 << 20;

struct Outgoing {
  Transfer transfer;
  Bytes bytes;
};

Result<bool> goes_to_kernel(const Client& client, const ClientSocket& socket,
                            const Transfer& transfer) {
  if (transfer.peer.size == 0) return !socket.is_connected_to_a_process();
  if (transfer.peer.size < sizeof(sockaddr_nl)) return false;
  const auto peer = TRY(client.read_value<sockaddr_nl>(transfer.peer.address));
  return peer.nl_family == AF_NETLINK && peer.nl_pid == 0;
}

// Up to the first that is not for the kernel's rtnetlink, or that the kernel would not send.
Result<std::vector<Outgoing>> read_outgoing(const Call& call, const ClientSocket& socket) {
  const TransferCall arguments(call);
  std::vector<Outgoing> datagrams;
  u64 total_size = 0;
  for (u32 index = 0; index < arguments.count(); ++index) {
    auto transfer = arguments.transfer(index);
    if (!transfer || transfer->size() == 0 || transfer->size() > socket.max_send_size() ||
        !goes_to_kernel(call.client, socket, *transfer).value_or(false)) {
      break;
    }
    total_size += transfer->size();
    if (total_size > kMaxSendSize) {
      return fail(EMSGSIZE, "one call may send at most {} bytes of netlink", kMaxSendSize);
    }
    auto bytes = transfer->gather(call.client);
    if (!bytes && bytes.error().code == EFAULT) break;
    Bytes content = TRY(std::move(bytes));
    datagrams.push_back({std::move(*transfer), std::move(content)});
  }
  return datagrams;
}

Result<> hand_over_programs(const Gateway& gateway, Call& call, const NetlinkMessage& message) {
  for (const u32 fd : program_fds_in(message)) TRY(gateway.hand_over_program(call, fd));
  return {};
}

// The kernel would refuse an fd of ours too, but with no word of why.
bool needs_broker(const XdpSetter& setter, Call& call, const ClientSocket& socket,
                  const Outgoing& datagram) {
  const std::vector<NetlinkMessage> messages = split_messages(datagram.bytes);
  return std::any_of(messages.begin(), messages.end(), [&](const NetlinkMessage& message) {
    return is_xdp_request(message) ? !setter.leaves_to_kernel(call, socket, message).value_or(false)
                                   : !hand_over_programs(setter.gateway, call, message);
  });
}

// Stands in for the kernel's end of one client socket.
class RequestServer {
 public:
  RequestServer(Refusals& refusals, const XdpSetter& setter, Turns<>& acknowledging, Call& call,
                const ClientSocket& socket, std::shared_ptr<NetworkNamespace> network, u32 port)
      : refusals_(refusals),
        setter_(setter),
        acknowledging_(acknowledging),
        call_(call),
        socket_(socket),
        network_(std::move(network)),
        port_(port) {}

  Result<> serve(const NetlinkMessage& message, bool may_be_done) {
    if (is_xdp_request(message)) {
      const Result<> outcome = setter_.set(call_, network_, message, may_be_done);
      trace_xdp_request(call_, message, outcome);
      return acknowledge(message, outcome);
    }
    const auto forwarded = forward(message);
    return forwarded ? forwarded : acknowledge(message, forwarded);
  }

 private:
  // The kernel answers it itself.
  Result<> forward(const NetlinkMessage& message) {
    TRY(hand_over_programs(setter_.gateway, call_, message));
    u64 capabilities = 0;
    if (TRY(vet_for_forwarding(message)) == Needs::net_admin) {
      if (!TRY(call_.client.capable_over(network_->fd()->get(), CAP_NET_ADMIN))) return fail(EPERM);
      capabilities = u64{1} << CAP_NET_ADMIN;
    }
    const Impersonation as_client(capabilities);
    return socket_.send_to_kernel(message.bytes);
  }

  Result<> acknowledge(const NetlinkMessage& request, const Result<>& outcome) {
    if (outcome && !request.has_flag(NLM_F_ACK)) return {};
    if (!outcome)
      refusals_.note(call_.options.container, call_.client.thread(), "a netlink request",
                     outcome.error());
    const auto turn = acknowledging_.take(socket_.cookie(), call_.let_others_run);
    const bool capped = socket_.has_option(NETLINK_CAP_ACK);
    // An envelope with a quote of the request must still fit the send buffer.
    const bool too_long_to_quote = request.bytes.size() > socket_.max_send_size() / 2;
    const Bytes ack =
        build_ack(request, outcome,
                  {port_, capped || too_long_to_quote, socket_.has_option(NETLINK_EXT_ACK)});

    // The kernel must quote the whole envelope.
    if (capped) socket_.set_option(NETLINK_CAP_ACK, false);
    const ScopeGuard cap_again([&] {
      if (capped) socket_.set_option(NETLINK_CAP_ACK, true);
    });
    return socket_.send_to_kernel(wrap_in_envelope(ack));
  }

  Refusals& refusals_;
  const XdpSetter& setter_;
  Turns<>& acknowledging_;
  Call& call_;
  const ClientSocket& socket_;
  std::shared_ptr<NetworkNamespace> network_;
  u32 port_;
};

// Goes on with the message in which our predecessor died, if it died in this call.
Result<> serve_all(Receipts& receipts, const Call& call, RequestServer& server,
                   const std::vector<Outgoing>& datagrams, u64 cookie) {
  Receipt progress = {cookie, call.client.notification_id()};
  const auto last = receipts.of_socket(cookie);
  const bool resumes = last && last->notification_id == progress.notification_id;
  for (const auto& [transfer, bytes] : datagrams) {
    for (const NetlinkMessage& message : split_messages(bytes)) {
      if (!resumes || progress.next_message >= last->next_message) {
        receipts.keep(progress);
        TRY(server.serve(message, resumes && progress.next_message == last->next_message));
      }
      ++progress.next_message;
    }
    if (transfer.length_at == 0) continue;
    TRY(call.client.write_value<u32>(transfer.length_at, bytes.size()));
  }
  receipts.keep(progress);
  return {};
}

}  // namespace

std::vector<Syscall> NetlinkSender::syscalls() {
  const auto handler = [this](Call& call) { return send(call); };
  return {{SYS_sendto, "sendto", handler, true},     {SYS_sendmsg, "sendmsg", handler, true},
          {SYS_sendmmsg, "sendmmsg", handler, true}, {SYS_write, "write", handler, true},
          {SYS_writev, "writev", handler, true},     {SYS_pwritev2, "pwritev2", handler, true}};
}

Result<Reply> NetlinkSender::send(Call& call) {
  const TransferCall arguments(call);
  const auto socket = TRY(ClientSocket::of(call.client, static_cast<int>(call.args[0])));
  if (!socket || arguments.has_offset() || (arguments.flags() & MSG_OOB) != 0) {
    return Reply::leave_to_kernel();
  }
  const std::vector<Outgoing> datagrams = TRY(read_outgoing(call, *socket));
  if (std::none_of(datagrams.begin(), datagrams.end(), [&](const Outgoing& datagram) {
        return needs_broker(setter_, call, *socket, datagram);
      })) {
    return Reply::leave_to_kernel();
  }

  call.let_others_run();
  RequestServer server(refusals_, setter_, acknowledging_, call, *socket,
                       TRY(networks_.of_fd(share(TRY(socket->open_network_namespace())))),
                       socket->bind_for(TRY(call.client.credentials())->process));
  TRY(serve_all(receipts_, call, server, datagrams, socket->cookie()));
  return Reply::success(
      static_cast<i64>(arguments.is_batch() ? datagrams.size() : datagrams.front().bytes.size()));
}

}  // namespace xb::broker
