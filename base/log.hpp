#pragma once

#include <fmt/core.h>

#include <string_view>

// Log lines go to stderr. spdlog stays behind this header, because it is slow to compile.
namespace xb::log {

enum class Level { debug, info, warning, error };

// Names this process in every line. $XDP_BROKER_LOG=debug lowers the threshold.
void start(std::string_view process_name);
void set_level(Level level);
void write(Level level, fmt::string_view format, fmt::format_args args);

template <Level level>
struct Writer {
  template <typename... Args>
  void operator()(fmt::format_string<Args...> format, const Args&... args) const {
    write(level, format, fmt::make_format_args(args...));
  }
};

inline constexpr Writer<Level::debug> debug;
inline constexpr Writer<Level::info> info;
inline constexpr Writer<Level::warning> warning;
inline constexpr Writer<Level::error> error;

}  // namespace xb::log
