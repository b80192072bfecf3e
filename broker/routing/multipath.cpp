#include "broker/routing/multipath.hpp"

#include <linux/neighbour.h>
#include <sodium.h>

#include "base/files.hpp"
#include "base/log.hpp"
#include "runtime/network/multipath.hpp"

namespace xb::broker {
namespace {

constexpr const char* kSeedPath = "/proc/sys/net/ipv4/fib_multipath_hash_seed";

// These work in the calling thread's namespace.
Result<u32> read_sysctl(const std::string& path) {
  return std::strtoul(TRY(read_file(path)).c_str(), nullptr, 10);
}

u16 hashed_fields(fib::Family family) {
  constexpr u16 kAddresses = fib::kSourceAddress | fib::kDestinationAddress;
  constexpr u16 kFiveTuple = kAddresses | fib::kProtocol | fib::kSourcePort | fib::kDestinationPort;
  const std::string stem =
      fmt::format("/proc/sys/net/ipv{}/fib_multipath_hash_", family == fib::kIpv4 ? 4 : 6);
  const u32 policy = read_sysctl(stem + "policy").value_or(0);
  if (policy == 1) return kFiveTuple;
  // A lookup has no inner headers.
  if (policy == 3) return read_sysctl(stem + "fields").value_or(0) & (kFiveTuple | fib::kFlowLabel);
  return family == fib::kIpv4 ? kAddresses : kAddresses | fib::kProtocol | fib::kFlowLabel;
}

}  // namespace

Multipath::Multipath(std::shared_ptr<NetworkNamespace> network)
    : network_(std::move(network)), own_seed_(1 + randombytes_uniform(INT32_MAX)) {}

Result<u32> Multipath::share_seed() {
  if (const u32 seed = TRY(read_sysctl(kSeedPath)); seed != 0) return seed;
  const std::string text = std::to_string(own_seed_);
  TRY(write_all(TRY(open_file(kSeedPath, O_WRONLY)).get(), contents_of(text)));
  log::info(
      "set fib_multipath_hash_seed in network namespace {}, so that programs and the stack "
      "choose the same next hop",
      network_->id());
  return own_seed_;
}

Result<> Multipath::copy_hash_settings(FibTables& tables) {
  return network_->run_inside([&] {
    const Result<u32> seed = share_seed();
    shares_seed_ = seed.has_value();
    return tables.put(
        fib::kShortcuts, fib::HashSettings::kIndex,
        fib::HashSettings{.seed = seed.value_or(own_seed_),
                          .fields = {hashed_fields(fib::kIpv4), hashed_fields(fib::kIpv6)}});
  });
}

Result<> Multipath::resolve_unknown(const std::set<NextHop>& hops, const FibTables& tables) const {
  if (shares_seed_) return {};
  RouteSocket socket = TRY(network_->open_route_socket());
  for (const NextHop& hop : hops) {
    if (hop.is_dead || hop.gateway_family == fib::kFamilies) continue;
    const auto family = static_cast<fib::Family>(hop.gateway_family);
    if (tables.has_neighbour({hop.interface, family, hop.gateway})) continue;
    NetlinkRequest request(
        RTM_NEWNEIGH, NLM_F_CREATE,
        ndmsg{.ndm_family = static_cast<u8>(family == fib::kIpv4 ? AF_INET : AF_INET6),
              .ndm_ifindex = static_cast<int>(hop.interface),
              .ndm_flags = NTF_USE});
    request.put(NDA_DST, ByteView(hop.gateway).first(fib::address_size(family)));
    (void)socket.request(request);  // Its interface may have gone.
  }
  return {};
}

}  // namespace xb::broker
