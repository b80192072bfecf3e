#pragma once

#include "base/channel.hpp"

namespace xb::supervisor {

// Where one broker has its control socket, lock, log and mount point.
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
  // Whether another process has claimed it: a supervisor that starts, runs or is ending.
  [[nodiscard]] bool is_claimed() const;

  // Makes it this process's for as long as this object lives, clears what a killed predecessor
  // left, and returns the listening control socket. EADDRINUSE if another process has it.
  Result<Fd> claim();
  // For container runtimes, once claimed.
  Result<Fd> listen_for_oci() const;
  // Removes what those made, but for the lock file, which a successor may have opened.
  void vacate() const;
  // Removes the directory too, which must never be claimed again.
  void remove() const;

 private:
  Directory(std::string path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}
  Result<> take_lock();

  std::string path_;
  Fd fd_;
  Fd lock_;
};

}  // namespace xb::supervisor
