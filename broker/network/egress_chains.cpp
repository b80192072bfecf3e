#include "broker/network/egress_chains.hpp"

#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

namespace xb::broker {
namespace {

constexpr u32 kRulesetGroups[] = {NFNLGRP_NFTABLES};
// An overflow says as much as the events would.
constexpr int kRulesetEventBufferSize = 16 << 10;

}  // namespace

Result<EgressChains> EgressChains::watch(const NetworkNamespace& network) {
  RouteSocket events = TRY(network.open_route_socket(NETLINK_NETFILTER));
  TRY(events.subscribe(kRulesetGroups, kRulesetEventBufferSize));
  return EgressChains(std::move(events));
}

Result<bool> EgressChains::exist(const NetworkNamespace& network) {
  if (!events_.read_events([&](const NetlinkMessage& /*event*/) { exist_.reset(); }))
    exist_.reset();
  if (exist_) return *exist_;

  bool found = false;
  const NetlinkRequest list(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETCHAIN, NLM_F_DUMP,
                            nfgenmsg{.nfgen_family = NFPROTO_NETDEV});
  const Result<> listed =
      TRY(network.open_route_socket(NETLINK_NETFILTER))
          .request(list, [&](const NetlinkMessage& chain) {
            const Attributes hook = chain.attributes<nfgenmsg>().nested(NFTA_CHAIN_HOOK);
            found |= hook.value<u32>(NFTA_HOOK_HOOKNUM) == htonl(NF_NETDEV_EGRESS);
          });
  // A kernel without nftables does not know the request.
  if (!listed && listed.error().code != EINVAL) return fail(listed.error());
  exist_ = found;
  return found;
}

}  // namespace xb::broker
