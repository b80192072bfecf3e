#include <chrono>
#include <thread>

#include "base/files.hpp"
#include "cli/commands.hpp"
#include "cli/control_client.hpp"
#include "cli/watch/views.hpp"
#include "protocol/compile.hpp"

namespace xb::cli {
namespace {

constexpr const char* kClearScreen = "\033[H\033[J";

Result<std::string> get_status(const ControlClient& client) {
  constexpr int kPatienceMs = 20'000;
  TRY(client.require_running_supervisor());
  return client.ask<std::string>(control::GetStatus{}, kPatienceMs);
}

}  // namespace

Result<> print_status(bool as_json) {
  const std::string status = TRY(get_status(TRY(ControlClient::open())));
  return write_all(STDOUT_FILENO, contents_of(as_json ? status + "\n" : format_status(status)));
}

Result<> top(const TopOptions& options) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  const ControlClient client = TRY(ControlClient::open());
  const bool redraws = ::isatty(STDOUT_FILENO) != 0;
  std::string earlier = TRY(get_status(client));
  Clock::time_point then = Clock::now();
  for (unsigned shown = 0; options.count == 0 || shown < options.count; ++shown) {
    std::this_thread::sleep_for(Seconds(options.interval_seconds));
    std::string later = TRY(get_status(client));
    const Clock::time_point now = Clock::now();
    const std::string rates = format_rates(earlier, later, Seconds(now - then).count());
    TRY(write_all(
        STDOUT_FILENO,
        contents_of(redraws ? kClearScreen + rates + "\nCtrl-C ends this.\n" : rates + "\n")));
    earlier = std::move(later);
    then = now;
  }
  return {};
}

Result<> trace() {
  const ControlClient client = TRY(ControlClient::open());
  SharedFd lines = TRY(client.ask<SharedFd>(control::OpenTrace{}));
  for (;;) {
    u8 buffer[16384];
    const ssize_t size = TEMP_FAILURE_RETRY(::read(lines->get(), buffer, sizeof(buffer)));
    if (size > 0) {
      TRY(write_all(STDOUT_FILENO, ByteView(buffer, size)));
      continue;
    }
    // The broker has ended: follow its successor, if it has one.
    const Result<SharedFd> next = client.ask<SharedFd>(control::OpenTrace{});
    if (!next) return next.error().code == ECONNREFUSED ? Result<>() : fail(next.error());
    lines = *next;
  }
}

Result<> dump_program(unsigned id) {
  const ControlClient client = TRY(ControlClient::open());
  const auto listing = TRY(client.ask<protocol::Listing>(control::ListProgram{id}));
  const std::string text =
      fmt::format("; LLVM IR\n{}\n; Machine code\n{}", listing.ir, listing.assembly);
  return write_all(STDOUT_FILENO, contents_of(text));
}

}  // namespace xb::cli
