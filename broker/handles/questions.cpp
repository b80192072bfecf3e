#include "broker/handles/questions.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <thread>

#include "base/log.hpp"
#include "base/shared_memory.hpp"
#include "broker/handles/handles.hpp"
#include "broker/maps/map.hpp"
#include "broker/objects/registry.hpp"
#include "broker/streams/streams.hpp"

namespace xb::broker {
namespace {

class QuestionDesk {
 public:
  explicit QuestionDesk(Broker& broker) : broker_(broker), bpffs_(broker.handles->bpffs()) {}

  [[noreturn]] void take_forever() {
    pollfd has_questions = {bpffs_.welcome().has_questions->get(), POLLIN};
    for (;;) {
      eventfd_t ignored = 0;
      ::eventfd_read(has_questions.fd, &ignored);
      if (auto questions = bpffs_.call<std::vector<bpffs::Question>>(bpffs::TakeQuestions{})) {
        for (const bpffs::Question& question : *questions) take(question);
      }
      ::poll(&has_questions, 1, -1);
    }
  }

  // A large map takes long to print, and readers of ring buffers must not wait for that.
  [[noreturn]] void print_forever() {
    for (;;) {
      const bpffs::Question question = next_to_print();
      Result<Fd> text = print(question.object);
      send({.ticket = question.ticket,
            .error = text ? 0 : text.error().code,
            .text = text ? share(std::move(*text)) : nullptr});
    }
  }

 private:
  void take(const bpffs::Question& question) {
    if (question.kind == bpffs::Question::Kind::readiness) {
      const bool readable = broker_.streams->poll_ring(id_of(question.object));
      send({.ticket = question.ticket, .poll_events = readable ? u32{POLLIN | POLLRDNORM} : 0});
      return;
    }
    const std::lock_guard lock(mutex_);
    to_print_.push_back(question);
    has_work_.notify_one();
  }

  bpffs::Question next_to_print() {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return !to_print_.empty(); });
    const bpffs::Question question = to_print_.front();
    to_print_.pop_front();
    return question;
  }

  [[nodiscard]] Result<Fd> print(bpffs::ObjectRef object) const {
    if (kind_of(object) != Map::kKind) return fail(EIO);
    const std::shared_ptr<Map> map = broker_.registry->find<Map>(id_of(object));
    if (!map) return fail(ENOENT);
    const std::string text = TRY(map->print());
    return create_sealed_file("map-text", contents_of(text));
  }

  void send(const bpffs::Answer& answer) const {
    if (const Result<Done> sent = bpffs_.call(answer); !sent) {
      log::error("cannot answer bpffs: {}", sent.error().text());
    }
  }

  Broker& broker_;
  const BpffsLink& bpffs_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<bpffs::Question> to_print_;
};

}  // namespace

void start_answering_questions(Broker& broker) {
  const auto desk = std::make_shared<QuestionDesk>(broker);
  std::thread([desk] { desk->take_forever(); }).detach();
  std::thread([desk] { desk->print_forever(); }).detach();
}

}  // namespace xb::broker
