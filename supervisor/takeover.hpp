#pragma once

#include <optional>

#include "supervisor/directory.hpp"
#include "supervisor/succession.hpp"

namespace xb::supervisor {

// A restart in which the successor is another process, such as the next pod of a DaemonSet. The
// fds go over a socket, and come back if the newcomer cannot serve. See docs/containers.md.
class Takeover {
 public:
  Takeover(const Directory& directory, Succession& succession)
      : directory_(directory), succession_(succession) {}

  // The newcomer's side. This gives it the directory's lock, and all that a successor gets.
  Result<> relieve_predecessor();
  // Whether that still waits to hear how we fare. One of the next two tells it.
  [[nodiscard]] bool has_predecessor() const { return predecessor_.has_value(); }
  void dismiss_predecessor();
  Failure give_back(const Error& cause);

  // The side of the one that runs.
  Result<> listen();
  [[nodiscard]] int socket() const { return listening_.get(); }
  // Whether one has come, and the broker must end for it.
  bool accept_newcomer(bool is_busy);
  [[nodiscard]] bool has_newcomer() const { return newcomer_.has_value(); }
  // Returns once the newcomer forwards. After a failure everything is ours again, to fall back.
  Result<> yield(const Installation& ours, const Config& config);

 private:
  Result<> send_belongings(const Channel& other);

  const Directory& directory_;
  Succession& succession_;
  Fd listening_;
  std::optional<Channel> predecessor_;
  std::optional<Channel> newcomer_;
};

}  // namespace xb::supervisor
