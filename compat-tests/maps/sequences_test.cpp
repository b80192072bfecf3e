#include <sys/socket.h>

#include <cstring>

#include "compat-tests/maps/sequence.hpp"
#include "compat-tests/maps/value_types.hpp"

namespace compat {
namespace {

constexpr int kClosedFd = 900;

// Values that end with one of some objects' fds, or with an fd of no use. A value that is wide
// enough starts with one of `targets`.
Sequence::Values naming(const std::vector<int>& objects, const std::vector<u32>& targets = {},
                        size_t size = 4) {
  const bool has_fd = targets.empty() || size > 4;
  std::vector<u32> ids(objects.size());
  std::transform(objects.begin(), objects.end(), ids.begin(), id_of);
  std::vector<int> fds = objects;
  fds.insert(fds.end(), {objects[0], objects[1], kClosedFd, -1, STDOUT_FILENO});
  return {[=](Dice& dice) {
            Bytes value(size);
            if (!targets.empty())
              std::memcpy(value.data(), &targets[dice.below(targets.size())], 4);
            if (has_fd) std::memcpy(&value[size - 4], &fds[dice.below(fds.size())], 4);
            return value;
          },
          [=](ByteSpan value) {
            u32 id = 0;
            std::memcpy(&id, &value[size - 4], 4);
            const u32 index = std::find(ids.begin(), ids.end(), id) - ids.begin();
            if (has_fd && id != 0) std::memcpy(&value[size - 4], &index, 4);
          }};
}

}  // namespace

TEST_CASE("random commands on arrays and hash maps give Linux's values and errnos") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const ValueTypes types;
  for (const MapSpec& spec : std::initializer_list<MapSpec>{
           {BPF_MAP_TYPE_ARRAY, 4, 13, 9},
           {BPF_MAP_TYPE_ARRAY, 4, 300, 3, BPF_F_MMAPABLE},
           {BPF_MAP_TYPE_PERCPU_ARRAY, 4, 12, 5},
           {BPF_MAP_TYPE_HASH, 1, 1, 1},
           {BPF_MAP_TYPE_HASH, 13, 7, 40},
           {BPF_MAP_TYPE_HASH, 40, 264, 6, BPF_F_NO_PREALLOC},
           {BPF_MAP_TYPE_PERCPU_HASH, 6, 12, 8},
           types.typed({.type = BPF_MAP_TYPE_HASH, .max_entries = 6}, "int", "locked"),
           types.typed({.type = BPF_MAP_TYPE_ARRAY, .max_entries = 3}, "int", "locked_and_timed"),
       }) {
    Sequence(transcript, spec).run(400);
  }
}

TEST_CASE("random commands on LRU maps evict what Linux evicts") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  for (const u32 type : {BPF_MAP_TYPE_LRU_HASH, BPF_MAP_TYPE_LRU_PERCPU_HASH}) {
    for (const u32 flags : {0U, u32{BPF_F_NO_COMMON_LRU}}) {
      for (const u32 entries : {1, 7, 24})
        Sequence(transcript, {type, 4, 8, entries, flags}).run(300);
    }
  }
}

TEST_CASE("random commands on LPM tries give Linux's values, order and errnos") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  for (const u32 key_size : {5, 8, 20}) {
    Sequence(transcript, {BPF_MAP_TYPE_LPM_TRIE, key_size, 6, 30, BPF_F_NO_PREALLOC}).run(600);
  }
}

TEST_CASE("random commands on maps without keys give Linux's values and errnos") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  Sequence(transcript, {BPF_MAP_TYPE_QUEUE, 0, 11, 5}).run(300);
  Sequence(transcript, {BPF_MAP_TYPE_STACK, 0, 8, 5}).run(300);
  Sequence(transcript, {BPF_MAP_TYPE_BLOOM_FILTER, 0, 9, 10'000}).run(300);
  Sequence(transcript, valid_spec(BPF_MAP_TYPE_RINGBUF)).run(100);
}

TEST_CASE("random commands on maps of maps and of programs give Linux's values and errnos") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const Handle first = create_array();
  const Handle second = create_array();
  const Handle longer = create_array({.max_entries = 17});
  const Handle drop = load_program(returning(XDP_DROP));
  const Handle pass = load_program(returning(XDP_PASS));
  const Handle with_frags = load_program(returning(XDP_PASS), {.flags = BPF_F_XDP_HAS_FRAGS});
  const Handle filter = load_program(returning(0), {.type = BPF_PROG_TYPE_SOCKET_FILTER});

  for (const u32 type : {BPF_MAP_TYPE_ARRAY_OF_MAPS, BPF_MAP_TYPE_HASH_OF_MAPS}) {
    const MapSpec spec{.type = type, .max_entries = 3, .inner_map = first};
    Sequence(transcript, spec, naming({first, second, longer, drop})).run(160);
  }
  Sequence programs(transcript, {.type = BPF_MAP_TYPE_PROG_ARRAY, .max_entries = 4},
                    naming({drop, pass, with_frags, filter, first}));
  REQUIRE_THAT(update(programs.map(), 0, drop.fd()), Succeeds());
  programs.run(300);
}

TEST_CASE("random commands on redirect maps give Linux's values and errnos") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const VethPair veth;
  const u32 ifindex = veth.ifindex();
  const Handle egress = load_program(returning(XDP_PASS), {.expected_attach_type = BPF_XDP_DEVMAP});
  const Handle remote = load_program(returning(XDP_PASS), {.expected_attach_type = BPF_XDP_CPUMAP});
  const Handle other_map = create_array();
  // Keeps the interface ready for redirects throughout.
  const Handle keeper = create_map({.type = BPF_MAP_TYPE_DEVMAP});
  REQUIRE_THAT(update(keeper, 0, ifindex), Succeeds());

  const std::vector<int> objects = {egress, remote, other_map};
  for (const u32 size : {4, 8}) {
    for (const u32 type : {BPF_MAP_TYPE_DEVMAP, BPF_MAP_TYPE_DEVMAP_HASH}) {
      Sequence(transcript, {type, 4, size, 3}, naming(objects, {ifindex, ifindex, 0, 9999}, size))
          .run(240);
    }
    Sequence(transcript, {BPF_MAP_TYPE_CPUMAP, 4, size, 3}, naming(objects, {8, 8, 0, 16385}, size))
        .run(160);
  }
}

TEST_CASE("random commands without the right fds on socket and event maps give Linux's errnos") {
  COMPARE_WITH_LINUX(7, 3);
  Transcript transcript;
  const Handle socket(::socket(AF_INET, SOCK_DGRAM, 0));
  const Handle other_map = create_array();
  const Sequence::Values fds{[&](Dice& dice) {
    const int fd = dice.pick({socket.fd(), other_map.fd(), kClosedFd});
    return Bytes(bytes_of(fd).begin(), bytes_of(fd).end());
  }};
  Sequence(transcript, valid_spec(BPF_MAP_TYPE_XSKMAP), fds).run(160);
  Sequence(transcript, valid_spec(BPF_MAP_TYPE_PERF_EVENT_ARRAY), fds).run(160);
}

}  // namespace compat
