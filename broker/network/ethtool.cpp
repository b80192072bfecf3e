#include "broker/network/ethtool.hpp"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "base/shared_memory.hpp"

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

bool Ethtool::has_gro() const {
  ethtool_value gro{.cmd = ETHTOOL_GGRO};
  return ask(&gro) && gro.data != 0;
}

Result<std::map<std::string, u64>> Ethtool::statistics() const {
  // Older kernels write as many as there are by then, whatever the room, and each new queue adds
  // some. So there is far more room than any driver needs; it costs only what is touched.
  constexpr size_t kMost = 1 << 18;
  const Mapping names = TRY(Mapping::anonymous(sizeof(ethtool_gstrings) + kMost * ETH_GSTRING_LEN));
  const Mapping values = TRY(Mapping::anonymous(sizeof(ethtool_stats) + kMost * sizeof(u64)));
  auto* strings = names.as<ethtool_gstrings>();
  auto* counts = values.as<ethtool_stats>();
  strings->cmd = ETHTOOL_GSTRINGS;
  strings->string_set = ETH_SS_STATS;
  counts->cmd = ETHTOOL_GSTATS;
  TRY(ask(strings));
  TRY(ask(counts));
  if (strings->len != counts->n_stats) return fail(EAGAIN);

  std::map<std::string, u64> all;
  for (size_t index = 0; index < strings->len; ++index) {
    const auto* name = reinterpret_cast<const char*>(&strings->data[index * ETH_GSTRING_LEN]);
    all[std::string(name, ::strnlen(name, ETH_GSTRING_LEN))] += counts->data[index];
  }
  return all;
}

}  // namespace xb::broker
