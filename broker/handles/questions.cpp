#include "broker/handles/questions.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/log.hpp"
#include "base/shared_memory.hpp"

namespace xb::broker {

void Questions::take_forever() {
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

void Questions::print_forever() {
  for (;;) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return !to_print_.empty(); });
    const bpffs::Question question = to_print_.front();
    to_print_.pop_front();
    lock.unlock();
    Result<Fd> text = print(question.object);
    send({.ticket = question.ticket,
          .error = text ? 0 : text.error().code,
          .text = text ? share(std::move(*text)) : nullptr});
  }
}

void Questions::take(const bpffs::Question& question) {
  if (question.kind == bpffs::Question::Kind::readiness) {
    const bool readable = rings_.poll(id_of(question.object));
    send({.ticket = question.ticket, .poll_events = readable ? u32{POLLIN | POLLRDNORM} : 0});
    return;
  }
  const std::lock_guard lock(mutex_);
  to_print_.push_back(question);
  has_work_.notify_one();
}

Result<Fd> Questions::print(bpffs::ObjectRef object) const {
  if (kind_of(object) != Map::kKind) return fail(EIO);
  const std::shared_ptr<Map> map = registry_.find<Map>(id_of(object));
  if (!map) return fail(ENOENT);
  const std::string text = TRY(map->print());
  return create_sealed_file("map-text", contents_of(text));
}

void Questions::send(const bpffs::Answer& answer) const {
  if (const Result<Done> sent = bpffs_.call(answer); !sent) {
    log::error("cannot answer bpffs: {}", sent.error().text());
  }
}

}  // namespace xb::broker
