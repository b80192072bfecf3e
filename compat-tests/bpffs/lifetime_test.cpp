#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "compat-tests/bpffs/files.hpp"

namespace compat {

ForkedHolder::ForkedHolder() : child_(::fork()) {
  if (child_ != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (;;) ::pause();
}

void ForkedHolder::end() {
  if (child_ <= 0) return;
  ::kill(child_, SIGKILL);
  ::waitpid(std::exchange(child_, 0), nullptr, 0);
}

namespace {

// Fds come in three makes, which an emulation may well treat differently.
Handle create_any_make() {
  const int make = GENERATE(0, 1, 2);
  if (make == 0) return create_hash();
  if (make == 1) return create_mmapable();
  return create_map({BPF_MAP_TYPE_RINGBUF, 0, 0, kPage});
}

// A message of one byte and one fd.
struct FdMessage {
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

void send_fd(int socket, int fd) {
  FdMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  must(outcome_of(::sendmsg(socket, &message.header, 0)), "sendmsg");
}

Handle receive_fd(int socket) {
  FdMessage message;
  must(outcome_of(::recvmsg(socket, &message.header, 0)), "recvmsg");
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof fd);
  return Handle(fd);
}

}  // namespace

TEST_CASE("a map lives until the last of its fds is closed") {
  Handle map = create_any_make();
  const u32 id = id_of(map);
  Handle copy(::dup(map));
  Handle reopened = open_by_id(BPF_MAP_GET_FD_BY_ID, id);
  map.close();
  CHECK(id_of(copy) == id);
  copy.close();
  CHECK(map_exists(id));
  reopened.close();
  CHECK_FALSE(map_exists(id));
}

TEST_CASE("a child's copy of an fd holds the map") {
  Handle map = create_any_make();
  const u32 id = id_of(map);
  ForkedHolder child;
  map.close();
  CHECK(map_exists(id));
  child.end();
  CHECK_FALSE(map_exists(id));
}

TEST_CASE("an fd in flight on a socket holds the map") {
  int ends[2];
  REQUIRE(::socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  Handle sender(ends[0]), receiver(ends[1]);
  Handle map = create_any_make();
  const u32 id = id_of(map);
  send_fd(sender, map);
  map.close();
  CHECK(map_exists(id));
  CHECK(id_of(receive_fd(receiver)) == id);
  CHECK_FALSE(map_exists(id));
}

TEST_CASE("a pin holds the map until its last name has gone") {
  PrivateBpffs bpffs;
  Handle map = create_any_make();
  const u32 id = id_of(map);
  REQUIRE_THAT(pin(map, bpffs / "first"), Succeeds());
  map.close();
  REQUIRE(::link((bpffs / "first").c_str(), (bpffs / "second").c_str()) == 0);
  CHECK(status_of(bpffs / "second").st_nlink == 2);
  REQUIRE(::unlink((bpffs / "first").c_str()) == 0);
  CHECK(id_of(get_pinned(bpffs / "second")) == id);
  REQUIRE(::unlink((bpffs / "second").c_str()) == 0);
  CHECK(map_goes(id));
}

TEST_CASE("many maps closed at once are all gone at once") {
  std::vector<Handle> maps(200);
  for (Handle& map : maps) map = create_hash();
  const u32 last = id_of(maps.back());
  maps.clear();
  CHECK_FALSE(map_exists(last));
}

TEST_CASE("a mapping holds an array and shows its values") {
  Handle array = create_mmapable();
  const u32 id = id_of(array);
  Mapped mapped(array, 2 * kPage);
  mapped.words()[599] = 7;
  CHECK(value_at<u64>(array, 599) == 7);
  REQUIRE_THAT(update(array, 3, u64{9}), Succeeds());
  CHECK(mapped.words()[3] == 9);
  array.close();
  CHECK(map_exists(id));
  mapped.unmap();
  CHECK_FALSE(map_exists(id));
}

TEST_CASE("an fd's access is kept, whatever its make") {
  Handle map = GENERATE(true, false) ? create_mmapable() : create_array({.value_size = 8});
  Handle reader = open_by_id(BPF_MAP_GET_FD_BY_ID, id_of(map), BPF_F_RDONLY);
  Handle writer = open_by_id(BPF_MAP_GET_FD_BY_ID, id_of(map), BPF_F_WRONLY);
  u64 value = 0;
  CHECK_THAT(update(reader, 0, value), FailsWith(EPERM));
  CHECK_THAT(lookup(reader, 0, &value), Succeeds());
  CHECK_THAT(update(writer, 0, value), Succeeds());
  CHECK_THAT(lookup(writer, 0, &value), FailsWith(EPERM));
  CHECK((::fcntl(reader, F_GETFL) & O_ACCMODE) == O_RDONLY);
  CHECK(::fcntl(reader, F_GETFD) == FD_CLOEXEC);
}

TEST_CASE("mmap refuses what cannot be mapped") {
  CHECK_THAT(Mapped(create_hash(), kPage), FailsWith(abi::kENOTSUPP));
  CHECK_THAT(Mapped(create_array(), kPage), FailsWith(EINVAL));
  CHECK_THAT(Mapped(load_program(returning(XDP_PASS)), kPage), FailsWith(ENODEV));

  Handle array = create_mmapable();
  CHECK_THAT(Mapped(array, 2 * kPage + 1), FailsWith(EINVAL));
  CHECK_THAT(Mapped(array, kPage, PROT_READ, kPage), Succeeds());
  CHECK_THAT(Mapped(array, kPage, PROT_READ, 2 * kPage), FailsWith(EINVAL));
  CHECK_THAT(Mapped(array, 0), FailsWith(EINVAL));
  CHECK_THAT(Mapped(open_by_id(BPF_MAP_GET_FD_BY_ID, id_of(array), BPF_F_RDONLY), kPage),
             FailsWith(EACCES));

  Handle constants = create_mmapable(BPF_F_RDONLY_PROG);
  CHECK_THAT(Mapped(constants, kPage), FailsWith(EACCES));
  CHECK_THAT(Mapped(constants, kPage, PROT_READ), Succeeds());
}

TEST_CASE("a map cannot be frozen while any process has it mapped writable") {
  Handle array = create_mmapable();
  Mapped readable(array, kPage, PROT_READ);
  Mapped writable(array, kPage);
  CHECK_THAT(freeze(array), FailsWith(EBUSY));
  ForkedHolder child;
  writable.unmap();
  CHECK_THAT(freeze(array), FailsWith(EBUSY));
  child.end();
  CHECK_THAT(freeze(array), Succeeds());
  CHECK_THAT(Mapped(array, kPage), FailsWith(EPERM));
  CHECK_THAT(Mapped(array, kPage, PROT_READ), Succeeds());
}

TEST_CASE("an object's fd is no file to read, write or reopen") {
  Handle map = create_hash();
  char byte = 0;
  CHECK_THAT(outcome_of(::read(map, &byte, 1)), FailsWith(EINVAL));
  CHECK_THAT(outcome_of(::write(map, &byte, 1)), FailsWith(EINVAL));
  CHECK_FALSE(Handle(::open(("/proc/self/fd/" + std::to_string(map)).c_str(), O_RDWR)).ok());
}

}  // namespace compat
