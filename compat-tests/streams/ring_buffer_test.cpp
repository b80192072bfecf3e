#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/epoll.h>

#include <random>

#include "compat-tests/bpffs/files.hpp"
#include "compat-tests/streams/producers.hpp"

namespace compat {
namespace {

using Records = std::vector<Bytes>;

class RingReader {
 public:
  explicit RingReader(int map) : ring_(ring_buffer__new(map, collect, &records_, nullptr)) {
    REQUIRE(ring_ != nullptr);
  }
  RingReader(const RingReader&) = delete;
  ~RingReader() { ring_buffer__free(ring_); }

  Records consume() {
    ring_buffer__consume(ring_);
    return std::exchange(records_, {});
  }
  Records wait(std::chrono::milliseconds limit = patiently(10s)) {
    // A ring is readable as soon as a record is reserved, which yields nothing yet.
    const auto deadline = std::chrono::steady_clock::now() + limit;
    do {
      ring_buffer__poll(ring_, static_cast<int>(limit.count()));
    } while (records_.empty() && std::chrono::steady_clock::now() < deadline);
    return std::exchange(records_, {});
  }

 private:
  static int collect(void* records, void* data, size_t size) {
    static_cast<Records*>(records)->emplace_back(static_cast<u8*>(data),
                                                 static_cast<u8*>(data) + size);
    return 0;
  }

  Records records_;
  ring_buffer* ring_;
};

bool is_readable(int fd) {
  pollfd source = {fd, POLLIN};
  return ::poll(&source, 1, 0) == 1 && source.revents == POLLIN;
}

}  // namespace

TEST_CASE("records arrive in the order of their reservation, and discarded ones do not") {
  Producers producers;
  RingReader reader(producers.map("ring"));
  CHECK(producers.produce("output", counting(5)) == 0);
  CHECK(producers.produce("output") == 0);
  CHECK(producers.produce("reserve", {}, 0, true) == 1);
  CHECK(producers.produce("reserve_dynptr", counting(9), 0, true) == 0);
  CHECK(producers.produce("reserve_dynptr", counting(300)) == 0);
  producers.run("reserve_two");
  CHECK(reader.consume() == Records{counting(5), {}, counting(300), {1}, {2}});
}

TEST_CASE("a full ring gives NULL, and has room again once it is read") {
  Producers producers;
  RingReader reader(producers.map("ring"));
  CHECK(producers.run("reserve", {.repeat = 1000}) == 0);
  CHECK(producers.read<u64>("sequence") == RING_SIZE / 32 - 1);
  CHECK(producers.produce("output", counting(24)) == -EAGAIN);
  CHECK(producers.produce("reserve_dynptr", counting(24)) == -EINVAL);
  CHECK(producers.produce("output", counting(16)) == 0);
  CHECK(reader.consume().size() == RING_SIZE / 32);
  CHECK(producers.run("reserve") == 1);
}

TEST_CASE("random use of a ring buffer gives Linux's results and positions") {
  Producers producers;
  RingReader reader(producers.map("ring"));
  Transcript transcript;
  std::mt19937 random(seed());
  constexpr u32 kSizes[] = {0, 1, 7, 8, 9, 100, 1000, 2040, 4079, 4080, 4081, 4088, 4096};
  for (int step = 0; step < 150; ++step) {
    const Bytes data = counting(kSizes[random() % std::size(kSizes)], random());
    const char* program = random() % 2 == 0 ? "output" : "reserve_dynptr";
    const u64 flags = random() % 4 == 0 ? random() % 5 : 0;
    transcript.observe(program, producers.produce(program, data, flags, random() % 8 == 0));
    transcript.observe("query", producers.produce("query", {}, random() % 4));
    if (random() % 2 == 0) continue;
    for (const Bytes& record : reader.consume()) transcript.observe("record", record);
  }
  CHECK(producers.produce("query", {}, 99) == 0);
}

TEST_CASE("a record that wraps can be read from the start of the data too") {
  Producers producers;
  RingReader reader(producers.map("ring"));
  REQUIRE(producers.produce("output", counting(RING_SIZE - 16)) == 0);
  reader.consume();
  // Its header is the ring's last eight bytes, and cilium/ebpf then looks for the rest at 0.
  REQUIRE(producers.produce("output", counting(40, 100)) == 0);
  Mapped pages(producers.map("ring"), kPage + 2 * RING_SIZE, PROT_READ, kPage);
  const u8* data = reinterpret_cast<const u8*>(pages.words()) + kPage;
  CHECK(Bytes(data, data + 40) == counting(40, 100));
  CHECK(Bytes(data + RING_SIZE, data + RING_SIZE + 40) == counting(40, 100));
}

TEST_CASE("a ring buffer is readable exactly while it has records") {
  Producers producers;
  RingReader reader(producers.map("ring"));
  CHECK_FALSE(is_readable(producers.map("ring")));
  producers.produce("output", {1}, BPF_RB_NO_WAKEUP);
  CHECK(is_readable(producers.map("ring")));
  reader.consume();
  CHECK_FALSE(is_readable(producers.map("ring")));
  CHECK(reader.wait(0ms).empty());
  producers.produce("output", {2}, BPF_RB_FORCE_WAKEUP);
  CHECK(reader.wait() == Records{{2}});
}

TEST_CASE("an edge-triggered reader is woken for each new record") {
  Producers producers;
  RingReader reader(producers.map("ring"));
  Handle epoll(::epoll_create1(0));
  epoll_event event = {.events = EPOLLIN | EPOLLET};
  REQUIRE(::epoll_ctl(epoll, EPOLL_CTL_ADD, producers.map("ring"), &event) == 0);
  for (u8 round = 0; round < 5; ++round) {
    producers.produce("output", {round});
    REQUIRE(::epoll_wait(epoll, &event, 1, static_cast<int>(patiently(10s).count())) == 1);
    CHECK(reader.consume() == Records{{round}});
  }
}

TEST_CASE("a sleeping reader wakes for every record of live traffic") {
  Producers producers;
  RingReader reader(producers.map("ring"));
  VethPair veth;
  Handle link = link_xdp(producers.program("reserve"), veth.ifindex());
  REQUIRE_THAT(link, Succeeds());
  auto peer = veth.peer_socket();
  for (u64 next = 0; next < 400;) {
    peer.send(test_frame());
    const Records records = reader.wait();
    REQUIRE_FALSE(records.empty());
    for (const Bytes& record : records) {
      const u64 expected[] = {next, next, next};
      REQUIRE(hex(record) == hex(bytes_of(expected)));
      ++next;
    }
  }
}

TEST_CASE("records wait for a reader that opens the ring later") {
  Handle program;
  u32 id = 0;
  {
    Producers producers;
    producers.produce("output", {1});
    RingReader(producers.map("ring")).consume();
    producers.produce("output", {2});
    producers.place({3});
    program = Handle(::dup(producers.program("output")));
    id = id_of(producers.map("ring"));
  }
  REQUIRE_THAT(test_run(program), Succeeds());
  Handle ring = open_by_id(BPF_MAP_GET_FD_BY_ID, id);
  CHECK(RingReader(ring).wait() == Records{{2}, {3}});
}

TEST_CASE("only the consumer's page of a ring buffer can be mapped writable") {
  Handle ring = create_map({BPF_MAP_TYPE_RINGBUF, 0, 0, kPage});
  CHECK_THAT(Mapped(ring, kPage), Succeeds());
  CHECK_THAT(Mapped(ring, 2 * kPage), FailsWith(EPERM));
  CHECK_THAT(Mapped(ring, kPage, PROT_WRITE, kPage), FailsWith(EPERM));
  CHECK_THAT(Mapped(ring, 4 * kPage, PROT_READ), Succeeds());
  CHECK_THAT(Mapped(ring, 4 * kPage, PROT_READ, kPage), FailsWith(EINVAL));
}

TEST_CASE("a reader's nonsense position harms nothing but its own ring") {
  Producers producers;
  Mapped consumer(producers.map("ring"), kPage);
  for (const u64 position : {u64{1}, u64{1} << 40, ~u64{0}, u64{RING_SIZE}}) {
    consumer.words()[0] = position;
    CHECK_THAT(test_run(producers.program("reserve"), {.repeat = 500}), Succeeds());
  }
  consumer.words()[0] = producers.produce("query", {}, BPF_RB_PROD_POS);
  CHECK(producers.produce("output", {7}) == 0);
  CHECK(RingReader(producers.map("ring")).consume() == Records{{7}});
}

}  // namespace compat
