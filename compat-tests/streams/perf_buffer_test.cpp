#include <bpf/libbpf.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.hpp"
#include "compat-tests/streams/producers.hpp"

namespace compat {
namespace {

class PerfReader {
 public:
  explicit PerfReader(int map, size_t pages = 8)
      : buffer_(perf_buffer__new(map, pages, on_sample, on_lost, this, nullptr)) {
    REQUIRE(buffer_ != nullptr);
  }
  PerfReader(const PerfReader&) = delete;
  ~PerfReader() { perf_buffer__free(buffer_); }

  void consume() { perf_buffer__consume(buffer_); }
  void wait() { perf_buffer__poll(buffer_, static_cast<int>(patiently(10s).count())); }

  std::vector<Bytes> samples;
  int last_cpu = -1;
  u64 lost = 0;

 private:
  static void on_sample(void* self, int cpu, void* data, u32 size) {
    auto* reader = static_cast<PerfReader*>(self);
    reader->samples.emplace_back(static_cast<u8*>(data), static_cast<u8*>(data) + size);
    reader->last_cpu = cpu;
  }
  static void on_lost(void* self, int /*cpu*/, __u64 count) {
    static_cast<PerfReader*>(self)->lost += count;
  }

  perf_buffer* buffer_;
};

constexpr u64 with_packet(u64 bytes) { return BPF_F_CURRENT_CPU | bytes << 32; }

}  // namespace

TEST_CASE("a sample holds the program's data and then the packet, on the program's CPU") {
  const int cpu = GENERATE(0, static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN)) - 1);
  const size_t frame_size = GENERATE(64, 8000);
  OnCpu on_cpu(cpu);
  Producers producers;
  PerfReader reader(producers.map("events"));
  const Bytes frame = test_frame(frame_size);
  producers.place(counting(12), with_packet(frame.size()));
  REQUIRE(producers.run("sample", {.data = frame}) == 0);

  reader.consume();
  Bytes expected = counting(12);
  expected.insert(expected.end(), frame.begin(), frame.end());
  CHECK(reader.samples == std::vector<Bytes>{expected});
  CHECK(reader.last_cpu == cpu);
}

TEST_CASE("perf_event_output refuses as Linux does") {
  OnCpu on_cpu(0);
  Producers producers;
  CHECK(producers.produce("sample", {1}, BPF_F_CURRENT_CPU) == -ENOENT);
  {
    PerfReader reader(producers.map("events"));
    CHECK(producers.produce("sample", {1}, 0) == 0);
    CHECK(producers.produce("sample", {1}, xb::possible_cpus()) == -E2BIG);
    CHECK(producers.produce("sample", {1}, with_packet(65)) == -EFAULT);
    CHECK(producers.produce("sample", {1}, u64{1} << 52) == -EINVAL);
    if (::sysconf(_SC_NPROCESSORS_ONLN) > 1)
      CHECK(producers.produce("sample", {1}, 1) == -EOPNOTSUPP);
  }
  CHECK(producers.produce("sample", {1}, BPF_F_CURRENT_CPU) == -ENOENT);
}

TEST_CASE("a perf event array takes nothing but perf events") {
  Handle events = create_map({.type = BPF_MAP_TYPE_PERF_EVENT_ARRAY, .max_entries = 1});
  CHECK_THAT(update(events, 0, -1), FailsWith(EBADF));
  CHECK_THAT(update(events, 0, Handle(::open("/dev/null", O_RDONLY)).fd()), FailsWith(EBADF));
  CHECK_THAT(update(events, 1, 0), FailsWith(E2BIG));
  CHECK_THAT(erase(events, 0), FailsWith(ENOENT));
}

TEST_CASE("a reader that falls behind is told how many samples it lost") {
  OnCpu on_cpu(0);
  Producers producers;
  PerfReader reader(producers.map("events"), 1);
  producers.place(counting(100), BPF_F_CURRENT_CPU);
  producers.run("sample", {.repeat = 1000});
  reader.consume();
  producers.run("sample");
  reader.consume();
  CHECK(reader.lost > 0);
  CHECK(reader.samples.size() + reader.lost == 1001);
}

TEST_CASE("a sleeping perf reader wakes for live traffic") {
  Producers producers;
  PerfReader reader(producers.map("events"));
  producers.place(counting(4), with_packet(16));
  VethPair veth;
  Handle link = link_xdp(producers.program("sample"), veth.ifindex());
  REQUIRE_THAT(link, Succeeds());
  for (size_t sent = 1; sent <= 20; ++sent) {
    veth.peer_socket().send(test_frame());
    reader.wait();
    REQUIRE(reader.samples.size() == sent);
  }
  CHECK(hex(reader.samples.back()) == "01020304" + hex(test_frame()).substr(0, 32));
}

}  // namespace compat
