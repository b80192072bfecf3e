#pragma once

#include "base/channel.hpp"

namespace xb::supervisor {

// Where one broker has its control socket, lock, log, state and mount point.
class Directory {
 public:
  static constexpr const char* kVariable = "XDP_BROKER_DIR";
  static constexpr const char* kLogName = "log";
  static constexpr const char* kOciSocketName = "oci";

  // $XDP_BROKER_DIR or the default, as an absolute path.
  static std::string configured_path();

  static Result<Directory> open(const std::string& path);
  // Makes it and its parents if need be.
  static Result<Directory> create(const std::string& path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string log_path() const { return path_ + "/" + kLogName; }
  [[nodiscard]] std::string mount_point() const;

  // A connection for one request. ECONNREFUSED if no supervisor listens.
  Result<Channel> connect() const;
  // The same for `serve --take-over`.
  Result<Channel> connect_as_service() const;
  Result<Channel> connect_for_takeover() const;
  // The other process that has locked it: a supervisor that starts, runs or is ending. It is 0 if
  // that lies in another pid namespace.
  [[nodiscard]] std::optional<pid_t> owner() const;

  // Makes it this process's for as long as the fd is open. EADDRINUSE if another process has it.
  Result<Fd> lock() const;
  // Once it is locked. They replace what a killed predecessor left, and do not block.
  Result<Fd> listen_for_commands() const;
  Result<Fd> listen_for_oci() const;
  Result<Fd> listen_for_services() const;
  Result<Fd> listen_for_takeover() const;
  // Removes what those made, but for the lock file, which a successor may have opened.
  void vacate() const;
  // Removes the directory too, which must never be claimed again.
  void remove() const;

 private:
  Directory(std::string path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}
  Result<Channel> connect_to(const char* name) const;

  std::string path_;
  Fd fd_;
};

}  // namespace xb::supervisor
