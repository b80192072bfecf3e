#include <pthread.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "compat-tests/support/compat.hpp"

// How a call behaves whatever its command: from threads, in children and under signals.
namespace compat {

TEST_CASE("a thread that is not the leader loads and runs a program") {
  on_another_thread([] {
    const Handle map = create_array({.value_size = 8});
    CHECK(verdict_of(load_program({count_in(map), returning(XDP_TX)})) == XDP_TX);
    CHECK(value_at<u64>(map, 0) == 1);
  });
}

TEST_CASE("a thread with an fd table of its own uses that one") {
  on_another_thread([] {
    must(outcome_of(::unshare(CLONE_FILES)), "unshare");
    const Handle map = create_hash();
    REQUIRE_THAT(update(map, 1, 10), Succeeds());
    CHECK(value_at(map, 1) == 10);
  });
}

TEST_CASE("a forked child shares its parent's maps") {
  const Handle map = create_hash();
  const pid_t child = ::fork();
  if (child == 0) ::_exit(update(map, 1, 10).error);
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(value_at(map, 1) == 10);
}

TEST_CASE("under a signal storm an update applies exactly once") {
  const auto keys = static_cast<u32>(20'000 / number_from_environment("TEST_PATIENCE", 1));
  static std::atomic<int> delivered;
  struct sigaction action {};
  action.sa_handler = [](int) { ++delivered; };
  action.sa_flags = SA_RESTART;
  struct sigaction previous {};
  ::sigaction(SIGUSR1, &action, &previous);

  const Handle map = create_hash({.max_entries = keys});
  std::atomic<bool> done = false;
  // A signal restarts a call that nobody has picked up yet, so a slow machine needs longer pauses.
  const auto pause = std::chrono::microseconds(patiently(1ms)) * patiently(1ms).count() / 100;
  std::thread storm([&, target = ::pthread_self()] {
    for (; !done; std::this_thread::sleep_for(pause)) ::pthread_kill(target, SIGUSR1);
  });
  REQUIRE(wait_until([] { return delivered > 0; }));
  // An update that ran twice would find its own key.
  u32 failures = 0;
  for (u32 key = 0; key < keys; ++key) failures += update(map, key, key, BPF_NOEXIST).ok() ? 0 : 1;
  done = true;
  storm.join();
  ::sigaction(SIGUSR1, &previous, nullptr);
  CHECK(failures == 0);
}

TEST_CASE("many threads load programs and update one map at once") {
  constexpr u32 kThreads = 16;
  const Handle map = create_hash({.max_entries = kThreads});
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (u32 index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      u32 loaded = 0;
      for (int round = 0; round < 10; ++round) loaded += load_program(returning(1)).ok() ? 1 : 0;
      update(map, index, loaded);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (u32 index = 0; index < kThreads; ++index) CHECK(value_at(map, index) == 10);
}

TEST_CASE("a long test run does not hold up another thread's calls") {
  const Handle map = create_array({.value_size = 8});
  const Handle program = load_program({count_in(map), returning(XDP_PASS)});
  const pid_t child = ::fork();
  if (child == 0) {
    for (int round = 0; round < 100; ++round) test_run(program, {.repeat = 0xffffffff});
    ::_exit(0);
  }
  CHECK(wait_until([&] { return value_at<u64>(map, 0) > 0; }));
  CHECK(value_at<u64>(map, 0) < 0xffffffff);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

}  // namespace compat
