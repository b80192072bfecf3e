#include "broker/network/ethtool.hpp"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

namespace xb::broker {
namespace {

constexpr u32 kFeaturesInBlock = 32;

// The kernel's structs end in arrays of no fixed size.
template <typename Item, size_t kHeaderWords>
struct WithItems {
  static constexpr u32 kMaxItems = 256;
  std::array<u32, kHeaderWords> header;
  std::array<Item, kMaxItems> items;
};

}  // namespace

Result<Ethtool> Ethtool::open(const NetworkNamespace& network, const Interface& interface) {
  Ethtool tool;
  tool.name_ = interface.name;
  TRY(network.run_inside([&]() -> Result<> {
    tool.socket_ = TRY(owned(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "create a socket"));
    return {};
  }));
  return tool;
}

Result<> Ethtool::ask(void* command) const {
  ifreq request{};
  name_.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = static_cast<char*>(command);
  TRY(checked(::ioctl(socket_.get(), SIOCETHTOOL, &request), "ask the driver"));
  return {};
}

std::string Ethtool::driver() const {
  ethtool_drvinfo about{.cmd = ETHTOOL_GDRVINFO};
  return ask(&about) ? about.driver : "";
}

Result<std::map<std::string, Ethtool::Feature>> Ethtool::features() const {
  using Names = WithItems<std::array<char, ETH_GSTRING_LEN>, 3>;
  // Some kernels write all the names whatever the room, so we ask how many blocks there are first.
  WithItems<ethtool_get_features_block, 2> states{{ETHTOOL_GFEATURES, Names::kMaxItems}};
  TRY(ask(&states));
  if (states.header[1] * kFeaturesInBlock > Names::kMaxItems) return fail(E2BIG);
  Names names{{ETHTOOL_GSTRINGS, ETH_SS_FEATURES}};
  TRY(ask(&names));

  std::map<std::string, Feature> all;
  for (u32 bit = 0; bit < names.header[2]; ++bit) {
    const ethtool_get_features_block& block = states.items.at(bit / kFeaturesInBlock);
    const u32 mask = 1U << bit % kFeaturesInBlock;
    const auto& name = names.items.at(bit);
    all[std::string(name.data(), ::strnlen(name.data(), name.size()))] = {
        .bit = bit,
        .is_on = (block.active & mask) != 0,
        .can_change = (block.available & mask) != 0};
  }
  return all;
}

Result<> Ethtool::set_feature(const std::string& name, bool on) const {
  const auto all = TRY(features());
  const auto feature = all.find(name);
  if (feature == all.end()) return fail(EOPNOTSUPP, "the kernel has no feature {}", name);
  if (feature->second.is_on == on) return {};
  std::array<u32, 2> size{ETHTOOL_GFEATURES};
  TRY(ask(&size));
  WithItems<ethtool_set_features_block, 2> change{{ETHTOOL_SFEATURES, size[1]}};
  const u32 mask = 1U << feature->second.bit % kFeaturesInBlock;
  change.items.at(feature->second.bit / kFeaturesInBlock) = {mask, on ? mask : 0};
  return ask(&change);
}

}  // namespace xb::broker
