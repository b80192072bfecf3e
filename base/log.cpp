#include "base/log.hpp"

#include <spdlog/cfg/helpers.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdlib>

namespace xb::log {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

}  // namespace

void start(std::string_view process_name) {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(
      std::string(process_name), std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %n %l: %v");
  if (const char* level = std::getenv("XDP_BROKER_LOG")) spdlog::cfg::helpers::load_levels(level);
}

void set_level(Level level) { spdlog::set_level(to_spdlog(level)); }

void write(Level level, fmt::string_view format, fmt::format_args args) {
  spdlog::logger* logger = spdlog::default_logger_raw();
  if (!logger->should_log(to_spdlog(level))) return;
  logger->log(to_spdlog(level), spdlog::string_view_t(fmt::vformat(format, args)));
}

}  // namespace xb::log
