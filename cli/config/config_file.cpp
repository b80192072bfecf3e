#include <toml++/toml.h>

#include <algorithm>

#include "cli/config/config.hpp"
#include "cli/config/cpu_list.hpp"
#include "cli/spelling.hpp"

namespace xb::cli {
namespace {

Failure wrong_type(std::string_view expected) { return fail(EINVAL, "expected {}", expected); }

Result<std::string> as_text(const toml::node& value, std::string_view expected) {
  if (!value.is_string()) return wrong_type(expected);
  return value.as_string()->get();
}

Result<std::string> as_text_or_number(const toml::node& value, std::string_view expected) {
  if (value.is_integer()) return std::to_string(value.as_integer()->get());
  return as_text(value, expected);
}

Result<> read_flag(const toml::node& value, bool& flag) {
  if (!value.is_boolean()) return wrong_type("true or false, without quotes");
  flag = value.as_boolean()->get();
  return {};
}

Result<> read_cpus(const toml::node& value, Config& config) {
  constexpr std::string_view kExpected = R"(CPUs such as "1,4-7" or [1, 2])";
  std::string list;
  if (const toml::array* cpus = value.as_array()) {
    if (cpus->empty()) return {};
    for (const toml::node& cpu : *cpus) list += TRY(as_text_or_number(cpu, kExpected)) + ",";
    list.pop_back();
  } else {
    list = TRY(as_text_or_number(value, kExpected));
  }
  TRY(config.set_cpus(list));
  return check_cpus_online(config.settings.cpus);
}

Result<> read_eal_arguments(const toml::node& value, Config& config) {
  constexpr std::string_view kExpected = R"(a list of strings, such as ["--iova-mode=va"])";
  if (!value.is_array()) return wrong_type(kExpected);
  for (const toml::node& argument : *value.as_array()) {
    config.settings.eal_arguments.push_back(TRY(as_text(argument, kExpected)));
  }
  return {};
}

Result<> read_log_level(const toml::node& value, Config& config) {
  return config.set_log_level(TRY(as_text(value, R"(a level in quotes, such as "info")")));
}

Result<> read_metrics(const toml::node& value, Config& config) {
  return config.set_metrics(
      TRY(as_text_or_number(value, R"(a port such as 9464, or "0.0.0.0:9464")")));
}

struct Key {
  std::string_view name;
  Result<> (*read)(const toml::node&, Config&);
};

constexpr std::string_view kPortsTable = "ports";
constexpr Key kKeys[] = {
    {"cpus", read_cpus},
    {"always_spin",
     [](auto& value, auto& to) { return read_flag(value, to.settings.always_spin); }},
    {"fail_open", [](auto& value, auto& to) { return read_flag(value, to.settings.fail_open); }},
    {"log_level", read_log_level},
    {"metrics", read_metrics},
    {"eal_args", read_eal_arguments},
};

const Key* find_key(std::string_view name) {
  const Key* key = std::find_if(std::begin(kKeys), std::end(kKeys),
                                [&](const Key& known) { return known.name == name; });
  return key != std::end(kKeys) ? key : nullptr;
}

Result<> read_setting(const std::string& name, const toml::node& value, Config& config) {
  if (const Key* key = find_key(name)) return key->read(value, config);
  if (name == kPortsTable)
    return wrong_type(R"(a [ports] table with lines such as dp0 = "net_null0")");
  std::vector<std::string> names{std::string(kPortsTable)};
  for (const Key& key : kKeys) names.emplace_back(key.name);
  return fail(EINVAL, "unknown key; {}", suggest_spelling(name, names));
}

Result<> read_port(const std::string& name, const toml::node& value, Config& config) {
  // TOML puts every line after a table's heading into that table.
  if (find_key(name) != nullptr)
    return fail(EINVAL, "this is no port; move the line above [ports]");
  return config.set_port(name,
                         TRY(as_text(value, R"(a device in quotes, such as "0000:3b:00.0")")));
}

using Reader = Result<> (*)(const std::string& name, const toml::node& value, Config& config);

// In the order of the file, so that ports keep theirs and the first error is reported first.
Result<> read_table(const toml::table& table, Reader read, const std::string& path,
                    Config& config) {
  std::vector<const toml::key*> keys;
  for (const auto& [key, value] : table) keys.push_back(&key);
  std::sort(keys.begin(), keys.end(), [](const toml::key* left, const toml::key* right) {
    return left->source().begin < right->source().begin;
  });
  for (const toml::key* key : keys) {
    const toml::node& value = *table.get(key->str());
    if (read == read_setting && key->str() == kPortsTable && value.is_table()) {
      TRY(read_table(*value.as_table(), read_port, path, config));
    } else if (const Result<> outcome = read(std::string(key->str()), value, config); !outcome) {
      return fail(EINVAL, "{}:{}: {}: {}", path, key->source().begin.line, key->str(),
                  outcome.error().text());
    }
  }
  return {};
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
  TRY(read_table(table, read_setting, path, config));
  return config;
}

}  // namespace xb::cli
