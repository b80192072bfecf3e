// A client's own AF_XDP sockets.
#include <linux/if_ether.h>
#include <linux/if_xdp.h>
#include <sys/mman.h>

#include <atomic>

#include "compat-tests/support/compat.hpp"

namespace compat {
namespace {

constexpr u32 kRingSize = 8;
constexpr u32 kChunkSize = 4096;
constexpr u32 kHeadroom = 256;

class Mapped {
 public:
  Mapped(size_t size, int fd, u64 offset)
      : size_(size),
        bytes_(static_cast<u8*>(::mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                       fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd,
                                       static_cast<off_t>(offset)))) {
    REQUIRE(static_cast<void*>(bytes_) != MAP_FAILED);
  }
  Mapped(const Mapped&) = delete;
  ~Mapped() { ::munmap(bytes_, size_); }

  template <typename T = u8>
  [[nodiscard]] T* at(u64 offset) const {
    return reinterpret_cast<T*>(bytes_ + offset);
  }

 private:
  size_t size_;
  u8* bytes_;
};

template <typename Entry>
class Ring {
 public:
  Ring(int socket, int option, xdp_ring_offset xdp_mmap_offsets::*which, u64 page_offset)
      : offsets_(create(socket, option).*which),
        memory_(offsets_.desc + kRingSize * sizeof(Entry), socket, page_offset) {}

  void push(const Entry& entry) {
    entries()[producer() % kRingSize] = entry;
    ++producer();
  }
  std::optional<Entry> pop() {
    if (!wait_until([&] { return producer() != consumer(); })) return std::nullopt;
    const Entry entry = entries()[consumer() % kRingSize];
    ++consumer();
    return entry;
  }
  bool empty() { return producer() == consumer(); }

 private:
  static xdp_mmap_offsets create(int socket, int option) {
    must(outcome_of(::setsockopt(socket, SOL_XDP, option, &kRingSize, sizeof(kRingSize))), "ring");
    xdp_mmap_offsets offsets{};
    socklen_t size = sizeof(offsets);
    must(outcome_of(::getsockopt(socket, SOL_XDP, XDP_MMAP_OFFSETS, &offsets, &size)), "offsets");
    return offsets;
  }
  std::atomic<u32>& producer() { return *memory_.at<std::atomic<u32>>(offsets_.producer); }
  std::atomic<u32>& consumer() { return *memory_.at<std::atomic<u32>>(offsets_.consumer); }
  Entry* entries() { return memory_.at<Entry>(offsets_.desc); }

  xdp_ring_offset offsets_;
  Mapped memory_;
};

struct BareSocket {
  Outcome bind(int ifindex, u32 queue = 0, u16 flags = 0, int owner = 0) const {
    const sockaddr_xdp address{AF_XDP, flags, static_cast<u32>(ifindex), queue,
                               static_cast<u32>(owner)};
    return outcome_of(::bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)));
  }

  Handle fd{::socket(AF_XDP, SOCK_RAW, 0)};
  Ring<xdp_desc> rx{fd, XDP_RX_RING, &xdp_mmap_offsets::rx, XDP_PGOFF_RX_RING};
  Ring<xdp_desc> tx{fd, XDP_TX_RING, &xdp_mmap_offsets::tx, XDP_PGOFF_TX_RING};
};

// It receives in all its chunks but the last, from which it sends.
struct Socket : BareSocket {
  Socket() {
    const std::array<u64, 3> registration{address_of(memory.at(0)), u64{kRingSize} * kChunkSize,
                                          kChunkSize};
    must(outcome_of(::setsockopt(fd, SOL_XDP, XDP_UMEM_REG, &registration, sizeof(registration))),
         "UMEM");
    for (u64 chunk = 0; chunk + 1 < kRingSize; ++chunk) fill.push(chunk * kChunkSize);
  }

  std::optional<Bytes> receive_on(BareSocket& socket, u32 metadata_size = 0) {
    const std::optional<xdp_desc> frame = socket.rx.pop();
    if (!frame) return std::nullopt;
    CHECK(frame->addr % kChunkSize == kHeadroom);
    Bytes bytes(memory.at(frame->addr - metadata_size), memory.at(frame->addr + frame->len));
    fill.push(frame->addr);
    return bytes;
  }
  std::optional<Bytes> receive() { return receive_on(*this); }

  Outcome send(const Bytes& frame) {
    constexpr u64 kAddress = u64{kRingSize - 1} * kChunkSize;
    std::copy(frame.begin(), frame.end(), memory.at(kAddress));
    tx.push({kAddress, static_cast<u32>(frame.size())});
    Outcome kicked = outcome_of(::sendto(fd, nullptr, 0, MSG_DONTWAIT, nullptr, 0));
    if (kicked.ok()) CHECK(completed.pop() == kAddress);
    return kicked;
  }

  Mapped memory{size_t{kRingSize} * kChunkSize, -1, 0};
  Ring<u64> fill{fd, XDP_UMEM_FILL_RING, &xdp_mmap_offsets::fr, XDP_UMEM_PGOFF_FILL_RING};
  Ring<u64> completed{fd, XDP_UMEM_COMPLETION_RING, &xdp_mmap_offsets::cr,
                      XDP_UMEM_PGOFF_COMPLETION_RING};
};

// Its program redirects to the socket that a frame's first byte of payload names, or else passes.
struct Steering {
  void attach(const Code& first = {}) {
    const Code redirect = {load(BPF_B, r2, r2, 14), load_map(r1, sockets), mov(r3, XDP_PASS),
                           call(BPF_FUNC_redirect_map), exit_program()};
    link = link_xdp(
        load_program({mov(r6, r1), first, load(BPF_W, r2, r6, offsetof(xdp_md, data)),
                      load(BPF_W, r3, r6, offsetof(xdp_md, data_end)), mov(r4, r2), add(r4, 15),
                      skip_if(BPF_JGT, r4, r3, redirect), returning(XDP_PASS)}),
        v0);
    must(link, "attach");
  }

  VethPair veth{{.queues = 2}};
  int v0 = veth.ifindex();
  std::string on_first_queue = veth.peer.run("ethtool -L v1 tx 1");
  Handle sockets = create_map({.type = BPF_MAP_TYPE_XSKMAP, .max_entries = 4});
  Handle link;
  RawSocket wire = veth.peer_socket();
  RawSocket stack = veth.host_socket();
};

}  // namespace

TEST_CASE_METHOD(Steering, "an AF_XDP socket receives and sends, whichever step comes first") {
  Socket socket;
  const std::string order = GENERATE("bap", "abp", "pba", "apb");
  CAPTURE(order);
  for (const char step : order) {
    if (step == 'a') attach();
    if (step == 'b') REQUIRE_THAT(socket.bind(v0), Succeeds());
    if (step == 'p') REQUIRE_THAT(update(sockets, 0, socket.fd.fd()), Succeeds());
  }
  for (size_t size = 60; size <= 1514; size += 101) {
    wire.send(test_frame(size));
    REQUIRE(socket.receive() == test_frame(size));
    REQUIRE_THAT(socket.send(test_frame(size, 7)), Succeeds());
    REQUIRE(wire.receive() == test_frame(size, 7));
  }
  wire.send(test_frame(64, 1));
  CHECK(stack.receive() == test_frame(64, 1));
}

TEST_CASE_METHOD(Steering, "an AF_XDP socket sends with no program, and only what it is given") {
  const RawSocket everything = veth.peer_socket(ETH_P_ALL);
  Socket socket;
  REQUIRE_THAT(socket.bind(v0, 1), Succeeds());
  REQUIRE_THAT(socket.send(test_frame()), Succeeds());
  CHECK(everything.receive() == test_frame());
  CHECK_FALSE(everything.receive(100ms));
}

TEST_CASE_METHOD(Steering, "sockets that share a queue get the frames of their own elements") {
  Socket owner;
  BareSocket sharer;
  Socket elsewhere;
  REQUIRE_THAT(owner.bind(v0), Succeeds());
  REQUIRE_THAT(sharer.bind(v0, 0, XDP_SHARED_UMEM, owner.fd), Succeeds());
  REQUIRE_THAT(elsewhere.bind(v0, 1), Succeeds());
  u32 index = 0;
  for (const int fd : {owner.fd.fd(), sharer.fd.fd(), elsewhere.fd.fd()})
    must(update(sockets, index++, fd), "update");
  attach();
  for (const u8 element : {2, 1, 0}) wire.send(test_frame(64, element));
  CHECK(owner.receive_on(sharer) == test_frame(64, 1));
  CHECK(owner.receive() == test_frame(64, 0));
  CHECK(elsewhere.rx.empty());
}

TEST_CASE_METHOD(Steering, "a socket leaves an XSKMAP when it is deleted or closed") {
  attach();
  auto socket = std::make_unique<Socket>();
  REQUIRE_THAT(socket->bind(v0), Succeeds());
  const int fd = socket->fd;
  CHECK_THAT(update(sockets, 0, fd, BPF_EXIST), FailsWith(ENOENT));
  for (const u32 index : {0, 1}) REQUIRE_THAT(update(sockets, index, fd, BPF_NOEXIST), Succeeds());
  CHECK_THAT(update(sockets, 0, Socket().fd.fd(), BPF_NOEXIST), FailsWith(EEXIST));
  REQUIRE_THAT(erase(sockets, 1), Succeeds());
  wire.send(test_frame(64, 1));
  CHECK(stack.receive() == test_frame(64, 1));
  socket.reset();
  CHECK(wait_until([&] {
    wire.send(test_frame());
    return stack.receive(10ms).has_value();
  }));
}

TEST_CASE_METHOD(Steering, "a program finds a socket's queue in an XSKMAP") {
  Socket socket;
  REQUIRE_THAT(update(sockets, 0, socket.fd.fd()), Succeeds());
  const Handle program = load_program(
      {lookup_in(sockets, 0), skip_if(BPF_JEQ, r0, 0, {load(BPF_W, r0, r0, 0), add(r0, 10)}),
       exit_program()});
  CHECK(verdict_of(program) == 10);
  REQUIRE_THAT(socket.bind(v0, 1), Succeeds());
  CHECK(verdict_of(program) == 11);
}

TEST_CASE_METHOD(Steering, "bind refuses what it must") {
  Socket socket;
  CHECK_THAT(socket.bind(1000), FailsWith(ENODEV));
  CHECK_THAT(socket.bind(v0, 2), FailsWith(EINVAL));
  CHECK_THAT(socket.bind(v0, 0, XDP_SHARED_UMEM, 1000), FailsWith(EINVAL));
  CHECK_THAT(BareSocket().bind(v0, 0, XDP_SHARED_UMEM, 1000), FailsWith(ENOTSOCK));
  REQUIRE_THAT(socket.bind(v0), Succeeds());
  CHECK_THAT(socket.bind(v0, 1), FailsWith(EBUSY));
  CHECK_THAT(Socket().bind(v0), FailsWith(EBUSY));
  CHECK_THAT(Socket().bind(v0, 1, XDP_ZEROCOPY), FailsWith(EOPNOTSUPP));
}

TEST_CASE_METHOD(Steering, "a socket learns that its interface is down or gone") {
  Socket socket;
  REQUIRE_THAT(socket.bind(v0), Succeeds());
  const auto gives = [&](int error) {
    return wait_until([&] {
      return outcome_of(::sendto(socket.fd, nullptr, 0, MSG_DONTWAIT, nullptr, 0)).error == error;
    });
  };
  veth.host.run("ip link set v0 down");
  CHECK(gives(ENETDOWN));
  veth.host.run("ip link set v0 up");
  CHECK(gives(0));
  veth.host.run("ip link del v0");
  CHECK(gives(ENXIO));
}

TEST_CASE_METHOD(Steering, "metadata reaches an AF_XDP socket") {
  SKIP_UNLESS(host_allows_adjust_meta(), "this host refuses bpf_xdp_adjust_meta");
  Socket socket;
  REQUIRE_THAT(socket.bind(v0), Succeeds());
  REQUIRE_THAT(update(sockets, 0, socket.fd.fd()), Succeeds());
  attach({mov(r2, -4), call(BPF_FUNC_xdp_adjust_meta),
          load(BPF_W, r2, r6, offsetof(xdp_md, data_meta)),
          load(BPF_W, r3, r6, offsetof(xdp_md, data)), mov(r4, r2), add(r4, 4),
          skip_if(BPF_JGT, r4, r3, store(BPF_W, r2, 0, 0x04030201))});
  Bytes expected = test_frame();
  wire.send(expected);
  expected.insert(expected.begin(), {1, 2, 3, 4});
  CHECK(socket.receive_on(socket, 4) == expected);
}

}  // namespace compat
