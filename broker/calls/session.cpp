#include "broker/calls/session.hpp"

#include <poll.h>
#include <sys/ioctl.h>

#include <chrono>

#include "base/kernel_version.hpp"
#include "base/log.hpp"
#include "base/process/threads.hpp"

namespace xb::broker {
namespace {

// SECCOMP_IOCTL_NOTIF_SET_FLAGS and SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP, from Linux 6.6.
constexpr unsigned long kSetListenerFlags = SECCOMP_IOW(4, __u64);
constexpr u64 kSynchronousWakeUp = 1;

constexpr auto kFollowerLifetime = std::chrono::seconds(5);

// False if none will ever come.
bool wait_for_call(int listener) {
  for (;;) {
    pollfd watched{.fd = listener, .events = POLLIN};
    if (::poll(&watched, 1, -1) < 0) continue;
    if ((watched.revents & POLLIN) != 0) return true;
    if ((watched.revents & (POLLHUP | POLLNVAL)) != 0) return false;
  }
}

}  // namespace

Session::Session(Dispatcher& dispatcher, Record record, Mapping slots, std::function<void()> on_end)
    : dispatcher_(dispatcher),
      record_(std::move(record)),
      slots_(std::move(slots)),
      on_end_(std::move(on_end)) {}

void Session::start() {
  // An older kernel refuses, and is only slower.
  ::ioctl(record_.listener->get(), kSetListenerFlags, kSynchronousWakeUp);
  const std::lock_guard lock(mutex_);
  for (u32 index = kMaxThreads; index-- > 0;) {
    if (holds_call(slot(index))) {
      start_thread_for(index);
    } else {
      free_slots_.push_back(index);
    }
  }
  wake_or_start_follower();
}

Call Session::call_in(const seccomp_notif& notification,
                      std::function<void()> let_others_run) const {
  const auto& args = notification.data.args;
  return {
      .options = record_.options,
      .first_process = record_.first_process,
      .client = {record_.listener->get(), notification.id, static_cast<pid_t>(notification.pid)},
      .arch = notification.data.arch,
      .number = notification.data.nr,
      .args = {args[0], args[1], args[2], args[3], args[4], args[5]},
      .let_others_run = std::move(let_others_run),
  };
}

void Session::start_thread_for(u32 slot_index) {
  if (!start_thread([self = shared_from_this(), slot_index] { self->run_thread(slot_index); })) {
    slots_without_thread_.push_back(slot_index);
  }
}

void Session::run_thread(u32 slot_index) {
  seccomp_notif& notification = slot(slot_index);
  if (holds_call(notification)) {
    Call call = call_in(notification, [] {});
    if (notification.flags == 0) {
      dispatcher_.answer(call, notification.flags);
    } else if (call.client.is_waiting()) {
      dispatcher_.answer_interrupted(call);
    }
    notification = {};
  }
  while (wait_for_lead()) lead(notification);
  const std::lock_guard lock(mutex_);
  free_slots_.push_back(slot_index);
  if (lead_ == Lead::vacant) wake_or_start_follower();
}

bool Session::wait_for_lead() {
  std::unique_lock lock(mutex_);
  ++followers_;
  lead_changed_.wait_for(lock, kFollowerLifetime, [&] { return lead_ != Lead::taken; });
  --followers_;
  if (lead_ != Lead::vacant) return false;
  lead_ = Lead::taken;
  return true;
}

void Session::lead(seccomp_notif& notification) {
  while (receive(notification)) {
    u64 number = ++calls_;
    leading_call_ = number;
    Call call = call_in(notification, [this, number] { give_up_lead(number); });
    dispatcher_.answer(call, notification.flags);
    notification = {};
    if (!leading_call_.compare_exchange_strong(number, 0)) return;
    if (call.ends_session) break;
  }
  {
    const std::lock_guard lock(mutex_);
    lead_ = Lead::ended;
  }
  lead_changed_.notify_all();
  on_end_();
}

// False once no process is left behind the listener.
bool Session::receive(seccomp_notif& notification) const {
  // On older kernels only poll() notices that the last process has gone.
  static const bool must_poll = !kernel_is_at_least(6, 11);
  const int listener = record_.listener->get();
  for (bool poll_first = must_poll;; poll_first = true) {
    if (poll_first && !wait_for_call(listener)) return false;
    if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notification) == 0) return true;
    // ENOENT: a signal took the call back, or the last process has gone.
    if (errno != ENOENT && errno != EINTR) {
      log::error("{}", fail_errno("receive a trapped call").value().why);
      return false;
    }
  }
}

void Session::give_up_lead(u64 call_number) {
  if (!leading_call_.compare_exchange_strong(call_number, 0)) return;
  const std::lock_guard lock(mutex_);
  lead_ = Lead::vacant;
  wake_or_start_follower();
}

void Session::wake_or_start_follower() {
  if (followers_ > 0) return lead_changed_.notify_one();
  if (free_slots_.empty()) return;
  const u32 slot_index = free_slots_.back();
  free_slots_.pop_back();
  start_thread_for(slot_index);
}

void Session::relieve_stalled_leader() {
  const u64 current = leading_call_;
  if (current != 0 && current == call_at_last_check_) give_up_lead(current);
  call_at_last_check_ = current;
  const std::lock_guard lock(mutex_);
  for (const u32 index : std::exchange(slots_without_thread_, {})) start_thread_for(index);
}

}  // namespace xb::broker
