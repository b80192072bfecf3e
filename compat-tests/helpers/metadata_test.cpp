#include "compat-tests/helpers/probe.hpp"

namespace compat {
namespace {

// What metadata.bpf.c writes to the first word.
constexpr i64 kFirstWord = 0xa0a0a000;
constexpr const char* kNoAdjustMeta = "this host refuses bpf_xdp_adjust_meta";

Code adjusting_meta(const Code& before, const Code& after) {
  return {
      mov(r6, r1),        before, mov(r1, r6), mov(r2, -4), call(BPF_FUNC_xdp_adjust_meta), after,
      returning(XDP_PASS)};
}

}  // namespace

TEST_CASE("a program with adjust_meta gets the host's verdict") {
  Transcript transcript;
  const Handle program = load_program(adjusting_meta({}, {}));
  transcript.observe("load", program);
  CHECK(program.ok() == host_allows_adjust_meta());
}

TEST_CASE("metadata must be checked before it is read, and again after adjust_meta") {
  SKIP_UNLESS(host_allows_adjust_meta(), kNoAdjustMeta);
  const Code pointer = load(BPF_W, r7, r6, offsetof(xdp_md, data_meta));
  const Code checked{pointer, load(BPF_W, r2, r6, offsetof(xdp_md, data)), mov(r3, r7), add(r3, 4),
                     skip_if(BPF_JLE, r3, r2, returning(XDP_DROP))};
  const Code read = load(BPF_W, r0, r7, 0);
  CHECK(verdict_of(load_program(adjusting_meta({}, {checked, read}))) == XDP_PASS);
  CHECK_THAT(load_program(adjusting_meta({}, {pointer, read})), FailsWith(EACCES));
  CHECK_THAT(load_program(adjusting_meta(checked, read)), FailsWith(EACCES));
}

TEST_CASE("metadata grows and shrinks by whole words, in front of the frame") {
  SKIP_UNLESS(host_allows_adjust_meta(), kNoAdjustMeta);
  Transcript transcript;
  Probe probe("metadata", "adjust_meta");
  CHECK(probe.run({-8, 4}).results[3] == kFirstWord + 1);
  CHECK(probe.last_run().data.size() == 4 + 64);
  CHECK(probe.run({-3}).results[0] == -EACCES);
  CHECK(probe.run({4}).results[0] == -EINVAL);
  for (const u32 size : {14, 64, 9000}) {
    for (const u32 given : {0, 8}) {
      const RunSpec frame = frame_of(size + given, given);
      for (const i64 delta :
           std::vector<i64>{kIntMin, -257, -220, -24, -6, -4, -1, 0, 4, 8, 12, kIntMax, 1L << 32}) {
        for (const i64 back : {0, 2, 4, 24, 36}) probe.compare(transcript, {delta, back}, frame);
      }
    }
  }
}

TEST_CASE("metadata may fill the headroom") {
  SKIP_UNLESS(host_allows_adjust_meta(), kNoAdjustMeta);
  Probe probe("metadata", "adjust_meta");
  CHECK(probe.run({-32}).results[2] == 32);
  for (const i64 size : {36, 216}) {
    const exchange& seen = probe.run({-size});
    CHECK(seen.results[0] == (behaves_as_at_least(6, 8) ? 0 : -EACCES));
    CHECK(seen.results[2] == (behaves_as_at_least(6, 8) ? size : 0));
  }
  CHECK(probe.run({-220}).results[0] == -EINVAL);
}

TEST_CASE("metadata moves with the head of the frame, and shares the headroom with it") {
  SKIP_UNLESS(host_allows_adjust_meta(), kNoAdjustMeta);
  Transcript transcript;
  Probe meta_first("metadata", "meta_then_head");
  Probe head_first("metadata", "head_then_meta");
  const RunSpec frame{.data = noise(300)};
  CHECK(meta_first.run({-32, -20}, frame).results[3] == kFirstWord);
  for (const i64 meta : {-4, -32}) {
    for (const i64 head : {-216, -213, -212, -185, -184, -3, 0, 1, 20, 286, 287}) {
      meta_first.compare(transcript, {meta, head}, frame);
      head_first.compare(transcript, {head, meta}, frame);
    }
  }
}

TEST_CASE("a tail call hands the metadata on") {
  SKIP_UNLESS(host_allows_adjust_meta(), kNoAdjustMeta);
  const Object object = Object::load("metadata");
  must(update(object.map("next"), 0, object.program("after_tail_call")), "store the program");
  object.write("io", exchange{.args = {-12, 4}});
  const Run run = test_run(object.program("meta_then_tail_call"));
  CHECK(run.retval == XDP_PASS);
  CHECK(hex(ByteView(run.data).first(8)) == "01a0a0a002a0a0a0");
  CHECK(object.read<exchange>("io").results[2] == 8);
  CHECK(object.read<exchange>("io").results[3] == kFirstWord + 1);
}

TEST_CASE("repeats see the metadata as the last one left it") {
  SKIP_UNLESS(host_allows_adjust_meta(), kNoAdjustMeta);
  Probe probe("metadata", "adjust_meta");
  CHECK(probe.run({-4}, {.repeat = 5}).results[2] == 20);
  CHECK(probe.run({0}).results[2] == 0);
}

}  // namespace compat
