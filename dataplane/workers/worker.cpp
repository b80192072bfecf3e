#include "dataplane/workers/worker.hpp"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/process/pulse.hpp"

namespace xb::dataplane {
namespace {

using namespace std::chrono_literals;

// About what it costs both sides to sleep and be woken.
constexpr auto kSpinTime = 20us;
// A queue that cannot wake us is polled at intervals of this share of the time that it was idle.
constexpr int kNapsPerIdleTime = 8;
constexpr auto kLongestNap = 2ms;

void relax_cpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

// From Linux 6.12 on, a thread with a short time slice preempts others when it wakes, as a softirq
// would, without getting a larger share of the CPU. Older kernels ignore it.
void ask_for_short_slices() {
  struct {
    u32 size, policy;
    u64 flags;
    i32 nice;
    u32 priority;
    u64 runtime_ns, deadline, period;
  } attributes{
      .size = sizeof(attributes), .nice = ::getpriority(PRIO_PROCESS, 0), .runtime_ns = 500'000};
  if (::sched_getscheduler(0) == SCHED_OTHER) ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

Result<> pin_to(u32 cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (::sched_setaffinity(0, sizeof(set), &set) == 0) return {};
  return fail(EINVAL,
              "CPU {} does not exist, is offline or lies outside our cpuset; choose the workers' "
              "CPUs from those that lscpu lists",
              cpu);
}

}  // namespace

Result<std::unique_ptr<Worker>> Worker::start(CpuSlots& slots, const ObjectStore& store,
                                              const Options& options) {
  auto forwarder = TRY(Forwarder::create(slots, store, options.cpu.value_or(0)));
  Fd doorbell = TRY(owned(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
  std::unique_ptr<Worker> worker(
      new Worker(std::move(forwarder), std::move(doorbell), options.always_spin));
  Result<> settled;
  worker->execute([&] { settled = worker->settle(options.cpu); });
  TRY(settled);
  return worker;
}

Worker::Worker(std::unique_ptr<Forwarder> forwarder, Fd doorbell, bool always_spin)
    : forwarder_(std::move(forwarder)),
      doorbell_(std::move(doorbell)),
      always_spin_(always_spin),
      thread_([this] { run(); }) {}

Worker::~Worker() {
  execute([this] { stopping_ = true; });
  thread_.join();
}

Result<> Worker::settle(std::optional<u32> cpu) {
  if (cpu) TRY(pin_to(*cpu));
  ::getcpu(nullptr, &numa_node_);
  ::pthread_setname_np(::pthread_self(), fmt::format("worker/{}", cpu.value_or(0)).c_str());
  ask_for_short_slices();
  return {};
}

void Worker::execute(const std::function<void()>& task) {
  task_ = &task;
  ::eventfd_write(doorbell_.get(), 1);
  task_.wait(&task);
}

void Worker::rewire(Wiring wiring) {
  execute([&] {
    forwarder_->rewire(std::move(wiring));
    // New queues get their buffers here, before anyone is told that they are ready.
    forwarder_->poll();
  });
}

void Worker::run() {
  std::optional<Clock::time_point> idle_since;
  while (!stopping_) {
    pulse::beat();
    if (task_ != nullptr) {
      run_task();
    } else if (forwarder_->poll()) {
      idle_since.reset();
    } else {
      const Clock::time_point now = Clock::now();
      if (!idle_since) idle_since = now;
      rest(now - *idle_since);
    }
  }
  pulse::stop();
}

void Worker::run_task() {
  (*task_)();
  task_ = nullptr;
  task_.notify_one();
}

void Worker::rest(Clock::duration idle_for) {
  const std::vector<Inlet>& inlets = forwarder_->wiring().inlets;
  if (!inlets.empty() && (always_spin_ || idle_for < kSpinTime)) return relax_cpu();

  watched_.assign(1, {.fd = doorbell_.get(), .events = POLLIN});
  bool needs_timer = false;
  for (const Inlet& inlet : inlets) {
    const RxQueue::Wakeup wakeup = inlet.queue->prepare_to_sleep();
    if (wakeup.fd >= 0) watched_.push_back({.fd = wakeup.fd, .events = POLLIN});
    needs_timer |= wakeup.needs_timer;
  }
  const auto nap =
      needs_timer ? std::min<std::chrono::nanoseconds>(idle_for / kNapsPerIdleTime, kLongestNap)
                  : std::chrono::milliseconds(pulse::kPeriodMs);
  const timespec timeout{.tv_nsec = nap.count()};
  ::ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
  if (eventfd_t rings = 0; watched_[0].revents != 0) ::eventfd_read(doorbell_.get(), &rings);
}

}  // namespace xb::dataplane
