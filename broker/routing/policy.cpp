#include "broker/routing/policy.hpp"

#include <linux/fib_rules.h>
#include <sys/socket.h>

#include <algorithm>

namespace xb::broker {
namespace {

// A rule with any other attribute is the kernel's to follow.
bool is_understood(const Attribute& attribute) {
  switch (attribute.type) {
    case FRA_PRIORITY:
    case FRA_PROTOCOL:
    case FRA_PAD:
    case FRA_FLOW:
    case FRA_TABLE:
    case FRA_SRC:
    case FRA_DST:
    case FRA_IIFNAME:
    case FRA_OIFNAME:
    case FRA_FWMARK:
    case FRA_FWMASK:
      return true;
    case FRA_SUPPRESS_PREFIXLEN:
      return leading_value<i32>(attribute.payload) == -1;
    default:
      return false;
  }
}

// Nothing for a rule that decides no lookup of ours.
std::optional<fib::Rule> parse_rule(const fib_rule_hdr& header, const Attributes& attributes,
                                    const InterfaceIndexes& interfaces) {
  const bool is_inverted = (header.flags & FIB_RULE_INVERT) != 0;
  // Interfaces in a VRF are left to the kernel before any rule.
  if (header.action == FR_ACT_NOP || (attributes.has(FRA_L3MDEV) && !is_inverted)) {
    return std::nullopt;
  }
  const auto index_in = [&](u16 type) -> u32 {
    if (!attributes.has(type)) return 0;
    const auto found = interfaces.find(attributes.string(type));
    return found != interfaces.end() ? found->second : UINT32_MAX;
  };
  fib::Rule rule = {
      .table = attributes.value<u32>(FRA_TABLE).value_or(header.table),
      .mark = attributes.value<u32>(FRA_FWMARK).value_or(0),
      .mark_mask = attributes.value<u32>(FRA_FWMASK).value_or(0),
      .input_interface = index_in(FRA_IIFNAME),
      .output_interface = index_in(FRA_OIFNAME),
      .action = header.action,
      .is_inverted = is_inverted,
      .source_length = header.src_len,
      .destination_length = header.dst_len,
      .source = ip_address_of(attributes.payload(FRA_SRC)),
      .destination = ip_address_of(attributes.payload(FRA_DST)),
  };
  const std::vector<Attribute> all = attributes.all();
  if (header.tos == 0 && std::all_of(all.begin(), all.end(), is_understood)) return rule;
  // What we understand of it can still rule a flow out, unless it is inverted.
  if (is_inverted) rule = {};
  rule.action = FR_ACT_UNSPEC;
  return rule;
}

bool are_defaults(const std::vector<fib::Rule>& rules, u8 address_family) {
  std::vector<u32> tables = {RT_TABLE_LOCAL, RT_TABLE_MAIN};
  if (address_family == AF_INET) tables.push_back(RT_TABLE_DEFAULT);
  return std::equal(rules.begin(), rules.end(), tables.begin(), tables.end(),
                    [](const fib::Rule& rule, u32 table) {
                      return rule == fib::Rule{.table = table, .action = FR_ACT_TO_TBL};
                    });
}

}  // namespace

Result<std::optional<fib::Policy>> read_custom_policy(RouteSocket& socket, u8 address_family,
                                                      const InterfaceIndexes& interfaces) {
  std::vector<fib::Rule> rules;
  const NetlinkRequest dump(RTM_GETRULE, NLM_F_DUMP, fib_rule_hdr{.family = address_family});
  const auto dumped = socket.request(dump, [&](const NetlinkMessage& message) {
    const auto header = message.fixed<fib_rule_hdr>();
    if (!header || header->family != address_family) return;
    if (const auto rule = parse_rule(*header, message.attributes<fib_rule_hdr>(), interfaces)) {
      rules.push_back(*rule);
    }
  });
  if (!dumped) {
    const bool kernel_has_no_rules =
        dumped.error().code == EAFNOSUPPORT || dumped.error().code == EOPNOTSUPP;
    if (kernel_has_no_rules) return std::nullopt;
    return fail(dumped.error());
  }
  if (are_defaults(rules, address_family)) return std::nullopt;

  // A flow that gets past the rules that fit is left to the kernel.
  fib::Policy policy = {static_cast<u32>(std::min<size_t>(rules.size(), fib::Policy::kMaxRules))};
  std::copy_n(rules.begin(), policy.count, policy.rules);
  return policy;
}

}  // namespace xb::broker
