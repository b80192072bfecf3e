#include "bpffs/questions.hpp"

namespace xb::bpffs {

void Questions::ask(fuse_req_t request, Question::Kind kind, ObjectRef object, Finish finish) {
  const u64 ticket = ++last_ticket_;
  pending_.emplace(ticket, Pending{{ticket, kind, object}, request, std::move(finish)});
  fuse_req_interrupt_func(
      request,
      [](fuse_req_t, void* self) { static_cast<Questions*>(self)->any_interrupted_ = true; }, this);
  wake_();
}

void Questions::answer(const Answer& answer) {
  if (auto node = pending_.extract(answer.ticket)) node.mapped().finish(answer);
}

std::vector<Question> Questions::take() {
  std::vector<Question> questions;
  for (auto next = pending_.upper_bound(last_taken_); next != pending_.end(); ++next) {
    questions.push_back(next->second.question);
  }
  last_taken_ = last_ticket_;
  return questions;
}

void Questions::offer_again() {
  last_taken_ = 0;
  wake_();
}

void Questions::finish_interrupted() {
  if (!std::exchange(any_interrupted_, false)) return;
  fail_where(EINTR, [](fuse_req_t request) { return fuse_req_interrupted(request) != 0; });
}

void Questions::abandon(const void* connection) {
  // On ESTALE the kernel tries an open once more, which then waits for our successor.
  fail_where(ESTALE, [&](fuse_req_t request) { return fuse_req_userdata(request) == connection; });
}

void Questions::fail_where(int error, const std::function<bool(fuse_req_t)>& applies) {
  std::vector<u64> tickets;
  for (const auto& [ticket, pending] : pending_) {
    if (applies(pending.request)) tickets.push_back(ticket);
  }
  for (const u64 ticket : tickets) answer({.ticket = ticket, .error = error});
}

}  // namespace xb::bpffs
