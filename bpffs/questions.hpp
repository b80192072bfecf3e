#pragma once

#include <fuse_lowlevel.h>

#include <functional>
#include <map>

#include "bpffs/protocol.hpp"

namespace xb::bpffs {

// FUSE requests that wait for the broker, while the server goes on serving others.
class Questions {
 public:
  using Finish = std::function<void(const Answer&)>;

  // `wake` is called when there is something to take again.
  explicit Questions(std::function<void()> wake) : wake_(std::move(wake)) {}

  // `finish` runs once and replies to the request. It gets EINTR if a signal reaches the client
  // first, so that no client depends on the broker to be killed.
  void ask(fuse_req_t request, Question::Kind kind, ObjectRef object, Finish finish);
  void answer(const Answer& answer);

  // Those that the current broker has not seen.
  std::vector<Question> take();
  void offer_again();

  // Finishes those that were interrupted. libfuse forbids that within its own callback.
  void finish_interrupted();
  // Finishes those of a connection that is about to be destroyed.
  void abandon(const void* connection);

 private:
  struct Pending {
    Question question;
    fuse_req_t request;
    Finish finish;
  };

  void fail_where(int error, const std::function<bool(fuse_req_t)>& applies);

  std::function<void()> wake_;
  std::map<u64, Pending> pending_;
  u64 last_ticket_ = 0;
  u64 last_taken_ = 0;
  bool any_interrupted_ = false;
};

}  // namespace xb::bpffs
