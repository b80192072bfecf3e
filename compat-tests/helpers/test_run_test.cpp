#include <pthread.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "compat-tests/helpers/probe.hpp"

namespace compat {
namespace {

using TestAttr = decltype(bpf_attr::test);

// A valid call for a test to spoil.
struct RawRun {
  explicit RawRun(int program, size_t size = 64) : frame(noise(size)), out(size + 100, 0xee) {
    test().prog_fd = program;
    test().data_in = address_of(frame.data());
    test().data_size_in = frame.size();
    test().data_out = address_of(out.data());
    test().data_size_out = out.size();
  }

  TestAttr& test() { return attr.classic.test; }
  Outcome call() { return bpf(BPF_PROG_TEST_RUN, attr); }

  abi::Attr attr{};
  Bytes frame;
  Bytes out;
};

Outcome run_changed(int program, const std::function<void(TestAttr&)>& change) {
  RawRun run(program);
  change(run.test());
  return run.call();
}

Handle counting_program(int counter) {
  return load_program({count_in(counter), returning(XDP_TX)});
}

}  // namespace

TEST_CASE("a test run refuses bad arguments") {
  const Handle program = load_program(returning(XDP_PASS));
  const Handle map = create_array();
  const auto with = [&](const auto& change) { return run_changed(program, change); };
  CHECK_THAT(with([](TestAttr& test) { test.prog_fd = 9999; }), FailsWith(EBADF));
  CHECK_THAT(with([&](TestAttr& test) { test.prog_fd = map; }), FailsWith(EINVAL));
  CHECK_THAT(with([](TestAttr& test) { test.data_size_in = 13; }), FailsWith(EINVAL));
  CHECK_THAT(with([](TestAttr& test) { test.data_in = 0; }), FailsWith(EFAULT));
  CHECK_THAT(with([](TestAttr& test) { test.data_out = 8; }), FailsWith(EFAULT));
  CHECK_THAT(with([](TestAttr& test) { test.flags = BPF_F_TEST_RUN_ON_CPU; }), FailsWith(EINVAL));
  CHECK_THAT(with([](TestAttr& test) { test.batch_size = 1; }), FailsWith(EINVAL));
  CHECK_THAT(with([](TestAttr& test) { test.ctx_size_in = 24; }), FailsWith(EINVAL));
  CHECK_THAT(with([](TestAttr& test) { test.ctx_out = test.data_out; }), FailsWith(EINVAL));
  CHECK_THAT(with([](TestAttr& test) { test.ctx_in = test.ctx_size_in = 8; }), FailsWith(EFAULT));
  CHECK_THAT(with([](TestAttr& test) { test.data_out = test.data_size_out = 0; }), Succeeds());
}

TEST_CASE("programs for devmaps, and types without test runs, cannot be test-run") {
  const Handle for_devmap =
      load_program(returning(XDP_PASS), {.expected_attach_type = BPF_XDP_DEVMAP});
  CHECK_THAT(test_run(for_devmap), FailsWith(EINVAL));
  const Handle tracepoint = load_program(returning(0), {.type = BPF_PROG_TYPE_TRACEPOINT});
  CHECK_THAT(test_run(tracepoint), FailsWith(abi::kENOTSUPP));
}

TEST_CASE("a frame may fill 17 fragments") {
  const Handle program = load_program(returning(XDP_PASS));
  const Bytes largest = noise(3520 + 17 * 4096);
  CHECK((test_run(program, {.data = largest}).data == largest));
  CHECK_THAT(test_run(program, {.data = Bytes(largest.size() + 1)}), FailsWith(ENOMEM));
}

TEST_CASE("a short buffer gets the frame's start, its size and ENOSPC") {
  const Handle program = load_program(returning(XDP_TX));
  RawRun run(program);
  run.test().data_size_out = 20;
  CHECK_THAT(run.call(), FailsWith(ENOSPC));
  CHECK(run.test().data_size_out == 64);
  CHECK(run.test().retval == XDP_TX);
  CHECK(std::equal(run.out.begin(), run.out.begin() + 20, run.frame.begin()));
  CHECK(run.out[20] == 0xee);

  // No size at all stands for enough.
  run.test().data_size_out = 0;
  CHECK_THAT(run.call(), Succeeds());
  CHECK(run.out[63] == run.frame[63]);
}

TEST_CASE("a context may be shorter or longer than struct xdp_md") {
  const Handle program = load_program(returning(XDP_PASS));
  RawRun run(program);
  std::array<u32, 8> in{0, 64};
  std::array<u32, 8> out{};
  const auto call = [&](u32 size_in, u32 size_out) {
    run.test().ctx_in = address_of(in.data());
    run.test().ctx_out = address_of(out.data());
    run.test().ctx_size_in = size_in;
    run.test().ctx_size_out = size_out;
    return run.call();
  };
  CHECK_THAT(call(8, 8), FailsWith(ENOSPC));
  CHECK(run.test().ctx_size_out == sizeof(xdp_md));
  CHECK(out[1] == 64);
  CHECK_THAT(call(32, 32), Succeeds());
  CHECK(run.test().ctx_size_out == sizeof(xdp_md));
  in[7] = 1;
  CHECK_THAT(call(32, 32), FailsWith(E2BIG));
  CHECK_THAT(call(4097, 32), FailsWith(E2BIG));
}

TEST_CASE("an XDP context lays out the frame and names the receiving queue") {
  COMPARE_WITH_LINUX(6, 18);
  const VethPair veth({.queues = 2});
  const u32 v0 = veth.ifindex();
  // Returns its queue, and its interface unless that is the veth, whose index may vary.
  const Handle program = load_program({load(BPF_W, r0, r1, offsetof(xdp_md, ingress_ifindex)),
                                       skip_if(BPF_JNE, r0, v0, mov(r0, 99)),
                                       load(BPF_W, r2, r1, offsetof(xdp_md, rx_queue_index)),
                                       alu(BPF_LSH, r0, 8), add(r0, r2), exit_program()});
  Transcript transcript;
  for (const xdp_md& md : std::vector<xdp_md>{{0, 300},
                                              {0, 301},
                                              {0, 20},
                                              {0, 0},
                                              {0, 13},
                                              {4, 300},
                                              {3, 300},
                                              {216, 300},
                                              {220, 300},
                                              {24, 20},
                                              {4, 300, 4},
                                              {0, 300, 0, 1},
                                              {0, 300, 0, 0, 1},
                                              {0, 300, 0, 1, 1},
                                              {0, 300, 0, v0, 1},
                                              {0, 300, 0, v0, 2},
                                              {0, 300, 0, 9999},
                                              {0, 300, 0, 1, 0, 1}}) {
    const Run run = test_run(program, {.data = noise(300), .context = to_bytes(md)});
    const std::string what =
        hex(bytes_of(md).first(12)) + " on queue " + std::to_string(md.rx_queue_index);
    transcript.observe(what, run);
    transcript.observe(what, run.retval);
    transcript.observe(what, run.data);
    if (run.ok()) transcript.observe(what, ByteView(run.context).first(12));
  }
}

TEST_CASE("every repeat runs") {
  const Handle counter = create_array({.value_size = 8});
  const Handle program = counting_program(counter);
  CHECK(test_run(program, {.repeat = 0}).retval == XDP_TX);
  CHECK(value_at<u64>(counter, 0) == 1);
  CHECK_THAT(test_run(program, {.repeat = 3'000'001}), Succeeds());
  CHECK(value_at<u64>(counter, 0) == 3'000'002);
}

TEST_CASE("repeats see the frame as the last one left it") {
  Probe probe("frames", "adjust_head");
  CHECK(probe.run({4}, {.repeat = 5}).results[1] == 44);
  CHECK(probe.last_run().data.size() == 44);
}

TEST_CASE("a long run lets other calls pass, and a signal ends it") {
  const Handle counter = create_array({.value_size = 8});
  const Handle program = counting_program(counter);
  struct sigaction action {};
  struct sigaction previous {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGUSR1, &action, &previous);

  Outcome outcome;
  std::thread runner([&] { outcome = test_run(program, {.repeat = 0xffffffff}); });
  CHECK(wait_until([&] { return value_at<u64>(counter, 0) > 0; }));
  CHECK(verdict_of(load_program(returning(XDP_DROP))) == XDP_DROP);
  ::pthread_kill(runner.native_handle(), SIGUSR1);
  runner.join();
  ::sigaction(SIGUSR1, &previous, nullptr);

  CHECK_THAT(outcome, FailsWith(EINTR));
  const u64 runs = value_at<u64>(counter, 0);
  CHECK_THAT(test_run(program), Succeeds());
  CHECK(value_at<u64>(counter, 0) == runs + 1);
}

}  // namespace compat
