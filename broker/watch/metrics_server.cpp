#include <poll.h>
#include <sys/socket.h>

#include <chrono>

#include "broker/calls/sockets.hpp"
#include "broker/watch/metrics.hpp"

namespace xb::broker {
namespace {

// Anyone who can reach the port may connect, so each is bounded in size and time.
constexpr size_t kMaxRequestSize = 8192;
constexpr std::chrono::seconds kScrapePatience{5};

class Scrape {
 public:
  explicit Scrape(Fd socket) : socket_(std::move(socket)) {}

  Result<> serve(const std::function<std::string()>& status_json) {
    const std::string request = TRY(receive_request());
    if (!request.starts_with("GET /metrics ") && !request.starts_with("GET /metrics?")) {
      return respond("404 Not Found", "Try GET /metrics\n");
    }
    return respond("200 OK", format_metrics(status_json()));
  }

 private:
  using Clock = std::chrono::steady_clock;

  Result<> wait_for(short event, Clock::time_point deadline) const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd ready{.fd = socket_.get(), .events = event};
    if (left <= 0 || ::poll(&ready, 1, static_cast<int>(left)) <= 0) return fail(ETIMEDOUT);
    return {};
  }

  Result<std::string> receive_request() const {
    const auto deadline = Clock::now() + kScrapePatience;
    std::string request;
    while (request.find("\n\r\n") == request.npos && request.find("\n\n") == request.npos) {
      TRY(wait_for(POLLIN, deadline));
      char part[1024];
      const ssize_t size = ::recv(socket_.get(), part, sizeof(part), MSG_DONTWAIT);
      if (size <= 0 || request.size() >= kMaxRequestSize) return fail(EPROTO);
      request.append(part, size);
    }
    return request;
  }

  Result<> respond(std::string_view status, std::string_view body) const {
    const auto deadline = Clock::now() + kScrapePatience;
    const std::string response = fmt::format(
        "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
        status, body.size(), body);
    for (size_t sent = 0; sent < response.size();) {
      TRY(wait_for(POLLOUT, deadline));
      sent += TRY(checked(::send(socket_.get(), &response[sent], response.size() - sent,
                                 MSG_DONTWAIT | MSG_NOSIGNAL),
                          "send"));
    }
    return {};
  }

  Fd socket_;
};

}  // namespace

// A failure is the scraper's to report.
void answer_scrape(Fd connection, const std::function<std::string()>& status_json) {
  (void)Scrape(std::move(connection)).serve(status_json);
}

void serve_metrics(const Status& status, const SharedFd& listening) {
  for (;;) {
    await_connection(listening->get());
    if (Fd connection = accept_connection(listening->get()))
      answer_scrape(std::move(connection), [&] { return status.describe(); });
  }
}

}  // namespace xb::broker
