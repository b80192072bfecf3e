#include <toml++/toml.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "cli/config/config.hpp"
#include "cli/config/cpu_list.hpp"
#include "cli/spelling.hpp"

namespace xb::cli {
namespace {

using protocol::Grant;
using Value = const toml::node&;

// The code of an error whose text already begins with its line.
constexpr int kHasLine = EBADMSG;

Failure on_line(const toml::source_region& where, std::string_view key, const Error& error) {
  if (error.code == kHasLine) return fail(error);
  return fail(kHasLine, "{}: {}: {}", where.begin.line, key, error.text());
}

// In the order of the file, so that ports keep theirs and the first error is reported first.
template <typename Read>
Result<> for_each_entry(const toml::table& table, Read read) {
  std::vector<const toml::key*> keys;
  for (const auto& entry : table) keys.push_back(&entry.first);
  std::sort(keys.begin(), keys.end(), [](const toml::key* left, const toml::key* right) {
    return left->source().begin < right->source().begin;
  });
  for (const toml::key* key : keys) {
    const Result<> outcome = read(std::string(key->str()), *table.get(key->str()));
    if (!outcome) return on_line(key->source(), key->str(), outcome.error());
  }
  return {};
}

template <typename Target>
struct Key {
  std::string_view name;
  Result<> (*read)(Value, Target&);
};

// TOML puts every line after a table's heading into that table, which is easy to overlook.
Result<> check_not_misplaced(const std::string& name);

template <typename Target, size_t kCount>
Result<> read_keys(const toml::table& table, const Key<Target> (&keys)[kCount], Target& target) {
  return for_each_entry(table, [&](const std::string& name, Value value) -> Result<> {
    std::vector<std::string> names;
    for (const Key<Target>& key : keys) {
      if (key.name == name) return key.read(value, target);
      names.emplace_back(key.name);
    }
    TRY(check_not_misplaced(name));
    return fail(EINVAL, "unknown key; {}", suggest_spelling(name, names));
  });
}

Failure wrong_type(std::string_view expected) { return fail(EINVAL, "expected {}", expected); }

Result<std::string> as_text(Value value, std::string_view expected = "text in quotes") {
  if (!value.is_string()) return wrong_type(expected);
  return value.as_string()->get();
}

Result<std::string> as_text_or_number(Value value, std::string_view expected) {
  if (value.is_integer()) return std::to_string(value.as_integer()->get());
  return as_text(value, expected);
}

Result<> read_into(Value value, std::string& text) {
  text = TRY(as_text(value));
  return {};
}

Result<> read_into(Value value, std::vector<std::string>& list) {
  constexpr std::string_view kExpected = R"(a list such as ["one", "two"])";
  if (!value.is_array()) return wrong_type(kExpected);
  for (Value element : *value.as_array()) list.push_back(TRY(as_text(element, kExpected)));
  return {};
}

Result<> read_into(Value value, bool& flag) {
  if (!value.is_boolean()) return wrong_type("true or false, without quotes");
  flag = value.as_boolean()->get();
  return {};
}

template <std::unsigned_integral Count>
Result<> read_into(Value value, Count& count) {
  const std::optional<i64> number = value.value_exact<i64>();
  if (!number || !std::in_range<Count>(*number)) {
    return wrong_type(fmt::format("a whole number from 0 to {}, without quotes or unit",
                                  std::min<u64>(std::numeric_limits<Count>::max(), INT64_MAX)));
  }
  count = static_cast<Count>(*number);
  return {};
}

template <auto kMember>
Result<> grant_field(Value value, Grant& grant) {
  return read_into(value, grant.*kMember);
}

constexpr Key<Grant> kGrantKeys[] = {
    {"container", grant_field<&Grant::container>},
    {"namespace", grant_field<&Grant::pod_namespace>},
    {"pod", grant_field<&Grant::pod>},
    {"interfaces", grant_field<&Grant::interfaces>},
    {"perfmon", grant_field<&Grant::perfmon>},
    {"max_map_bytes", grant_field<&Grant::max_map_bytes>},
    {"max_objects", grant_field<&Grant::max_objects>},
    {"max_compile_seconds_per_minute", grant_field<&Grant::max_compile_seconds_per_minute>},
    {"max_ports", grant_field<&Grant::max_ports>},
    {"max_queues", grant_field<&Grant::max_queues>},
};

Result<> read_grants(Value value, Config& config) {
  if (!value.is_array_of_tables()) return wrong_type("[[grant]], in double brackets");
  for (Value table : *value.as_array()) {
    Grant grant;
    TRY(read_keys(*table.as_table(), kGrantKeys, grant));
    const Result<> added = config.add_grant(std::move(grant));
    if (!added) return on_line(table.source(), "grant", added.error());
  }
  return {};
}

Result<> read_ports(Value value, Config& config) {
  if (!value.is_table()) return wrong_type(R"([ports], and then lines such as dp0 = "net_null0")");
  return for_each_entry(*value.as_table(), [&](const std::string& name, Value device) -> Result<> {
    TRY(check_not_misplaced(name));
    return config.set_port(name, TRY(as_text(device, R"(a device such as "0000:3b:00.0")")));
  });
}

Result<> read_cpus(Value value, Config& config) {
  constexpr std::string_view kExpected = R"(CPUs such as "1,4-7" or [1, 2])";
  std::string list;
  if (const toml::array* cpus = value.as_array()) {
    if (cpus->empty()) return {};
    for (Value cpu : *cpus) list += TRY(as_text_or_number(cpu, kExpected)) + ",";
    list.pop_back();
  } else {
    list = TRY(as_text_or_number(value, kExpected));
  }
  TRY(config.set_cpus(list));
  return check_cpus_online(config.settings.cpus);
}

Result<> read_log_level(Value value, Config& config) {
  return config.set_log_level(TRY(as_text(value, R"(a level such as "info")")));
}

Result<> read_metrics(Value value, Config& config) {
  return config.set_metrics(
      TRY(as_text_or_number(value, R"(a port such as 9464, or "0.0.0.0:9464")")));
}

Result<> read_keep_pins(Value value, Config& config) {
  return read_into(value, config.settings.policy.keep_pins_seconds);
}

template <auto kMember>
Result<> setting(Value value, Config& config) {
  return read_into(value, config.settings.*kMember);
}

template <auto kMember>
Result<> signing(Value value, Config& config) {
  return read_into(value, config.settings.signing.*kMember);
}

constexpr Key<Config> kKeys[] = {
    {"ports", read_ports},
    {"cpus", read_cpus},
    {"always_spin", setting<&protocol::Settings::always_spin>},
    {"fail_open", setting<&protocol::Settings::fail_open>},
    {"kernel_fallback", setting<&protocol::Settings::kernel_fallback>},
    {"log_level", read_log_level},
    {"metrics", read_metrics},
    {"eal_args", setting<&protocol::Settings::eal_arguments>},
    {"store", signing<&protocol::Signing::store>},
    {"sign", signing<&protocol::Signing::secret_key>},
    {"trust", signing<&protocol::Signing::trusted_keys>},
    {"keep_pins_seconds", read_keep_pins},
    {"grant", read_grants},
};

Result<> check_not_misplaced(const std::string& name) {
  const auto is_it = [&](const Key<Config>& key) { return key.name == name; };
  if (std::none_of(std::begin(kKeys), std::end(kKeys), is_it)) return {};
  return fail(EINVAL, "this belongs to no table; move the line above the first [heading]");
}

}  // namespace

Result<Config> parse_config(std::string_view text, const std::string& path) {
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return fail(EINVAL, "{}:{}: {}; the file is TOML in UTF-8, with text values in quotes", path,
                error.source().begin.line, error.description());
  }
  Config config;
  const Result<> outcome = read_keys(table, kKeys, config);
  if (!outcome) return fail(EINVAL, "{}:{}", path, outcome.error().text());
  return config;
}

}  // namespace xb::cli
