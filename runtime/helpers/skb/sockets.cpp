#include "runtime/helpers/skb/helpers.hpp"

// A test run's packet belongs to a closed socket of no protocol, and that is the only socket which
// a program can get hold of here.
namespace xb::runtime {

// The host's sockets are out of our reach. Where the kernel could find none, we answer as it does;
// any other question fails the run.
void* xb_skb_find_socket(Execution*, SkbFrame* skb, const bpf_sock_tuple* tuple, u32 size, u64,
                         u64 flags) {
  u16 port = 0;
  if (size == sizeof(tuple->ipv4)) port = tuple->ipv4.dport;
  if (size == sizeof(tuple->ipv6)) port = tuple->ipv6.dport;
  if (port != 0 && flags == 0) skb->needed_host_socket = true;
  return nullptr;
}

// No lookup has taken a reference, so there is none to give back.
i64 xb_sk_release(Execution*, bpf_sock*) { return 0; }

bpf_sock* xb_sk_fullsock(Execution*, bpf_sock* socket) { return socket; }

// The socket is not a TCP, UDP or Unix one, nor listening, so every such cast fails.
void* xb_skb_cast_socket(Execution*, bpf_sock*) { return nullptr; }

}  // namespace xb::runtime
