#include "broker/peers/dataplane_link.hpp"

#include <chrono>
#include <csignal>

#include "base/log.hpp"
#include "protocol/supervisor.hpp"

namespace xb::broker {

void DataplaneLink::connect(pid_t pid, Channel channel) {
  {
    const std::lock_guard calling(calling_);
    const std::lock_guard lock(mutex_);
    channel_ = std::move(channel);
    pid_ = pid;
    ready_ = false;
  }
  connected();
  const std::lock_guard calling(calling_);
  const std::lock_guard lock(mutex_);
  ready_ = channel_.fd() >= 0;
  if (ready_) trouble_.clear();
  became_ready_.notify_all();
}

Result<> DataplaneLink::send(const protocol::DataplaneRequest& request) {
  if (channel_.fd() < 0) return fail(EPIPE, "the dataplane is not running");
  Result<> sent = channel_.send(request);
  if (!sent) return give_up_if_stuck(std::move(sent.error()));
  return {};
}

Failure DataplaneLink::give_up_if_stuck(Error error) {
  if (error.code != EPIPE && error.code != ETIMEDOUT) return fail(std::move(error));
  const std::lock_guard lock(mutex_);
  if (error.code == ETIMEDOUT) {
    // Its late answer would be taken for the next one's. The supervisor starts another.
    log::error("the dataplane does not answer; restarting it");
    ::kill(pid_, SIGKILL);
  }
  channel_ = {};
  ready_ = false;
  return fail(EPIPE, "the dataplane has ended");
}

Result<> DataplaneLink::wait_until_ready(std::chrono::seconds patience) {
  require_no_lock();
  std::unique_lock lock(mutex_);
  became_ready_.wait_for(lock, patience, [&] { return ready_ || !trouble_.empty(); });
  if (ready_) return {};
  return fail(EIO, "{}",
              trouble_.empty() ? "the dataplane does not start; see the broker's log" : trouble_);
}

void DataplaneLink::note_trouble(std::string why) {
  const std::lock_guard lock(mutex_);
  trouble_ = std::move(why);
  ready_ = false;
  became_ready_.notify_all();
}

std::string DataplaneLink::trouble() const {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

bool DataplaneLink::is_ready() const {
  const std::lock_guard lock(mutex_);
  return ready_;
}

pid_t DataplaneLink::pid() const {
  const std::lock_guard lock(mutex_);
  return pid_;
}

}  // namespace xb::broker
