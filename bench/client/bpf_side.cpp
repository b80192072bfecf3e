#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>

#include "base/files.hpp"
#include "bench/client/side.hpp"

namespace bench {
namespace {

constexpr u32 kBatch = 16384;

struct MapShape {
  explicit MapShape(int map) : info(info_of<bpf_map_info>(map)) {}

  [[nodiscard]] size_t value_stride() const {
    bool per_cpu = info.type == BPF_MAP_TYPE_PERCPU_ARRAY || info.type == BPF_MAP_TYPE_PERCPU_HASH;
    return per_cpu ? xb::round_up(info.value_size, 8) * xb::possible_cpus() : info.value_size;
  }

  bpf_map_info info;
};

void drain_ring(int map, Side::Visitor visit) {
  auto on_record = [](void* visitor, void* record, size_t size) {
    (*static_cast<Side::Visitor*>(visitor))({static_cast<const u8*>(record), size}, {});
    return 0;
  };
  std::unique_ptr<ring_buffer, decltype(&ring_buffer__free)> ring(
      ring_buffer__new(map, on_record, &visit, nullptr), ring_buffer__free);
  must(outcome_of(ring ? ring_buffer__consume(ring.get()) : -1), "reading the ring buffer");
}

class BpfSide : public Side {
 public:
  explicit BpfSide(Object object) : object_(std::move(object)) { must(object_.load(), "load"); }

  void fill(const std::string& name, ByteView keys, ByteView values) override {
    int map = object_.map(name);
    MapShape shape(map);
    u32 count = keys.size() / shape.info.key_size;
    size_t size = shape.info.value_size, stride = shape.value_stride();
    Bytes spread(count * stride);
    for (size_t at = 0; at < count; ++at)
      std::copy_n(&values[at * size], size, &spread[at * stride]);
    if (count == 1) {
      must(update(map, keys, spread), name);  // Not every type of map takes batches.
    } else {
      must(outcome_of(bpf_map_update_batch(map, keys.data(), spread.data(), &count, nullptr)),
           name);
    }
  }

  void for_each(const std::string& name, const Visitor& visit) override {
    int map = object_.map(name);
    MapShape shape(map);
    if (shape.info.type == BPF_MAP_TYPE_RINGBUF) return drain_ring(map, visit);

    size_t key_size = shape.info.key_size, stride = shape.value_stride();
    Bytes keys(kBatch * key_size), values(kBatch * stride);
    u64 position = 0;
    Outcome batch;
    for (u64* from = nullptr; batch.ok(); from = &position) {
      u32 count = kBatch;
      batch = outcome_of(
          bpf_map_lookup_batch(map, from, &position, keys.data(), values.data(), &count, nullptr));
      if (batch.error != ENOENT) must(batch, name);
      for (size_t at = 0; at < count; ++at) {
        visit({&keys[at * key_size], key_size}, {&values[at * stride], shape.info.value_size});
      }
    }
  }

  void set_state(const workload_state& state) override { object_.write("state", state); }
  workload_state state() override { return object_.read<workload_state>("state"); }

  Timing run(Bytes& frame, u32 repeat) override {
    Run run;
    RunSpec spec{.data = frame, .repeat = repeat};
    double elapsed = nanoseconds_of([&] { run = test_run(object_.program("workload"), spec); });
    must(run, "BPF_PROG_TEST_RUN");
    frame = run.data;
    return {run.retval, elapsed / repeat, static_cast<double>(run.duration)};
  }

 private:
  Object object_;
};

}  // namespace

std::unique_ptr<Side> bpf_side(Object object) {
  return std::make_unique<BpfSide>(std::move(object));
}

}  // namespace bench
