#include "base/channel.hpp"

#include "base/files.hpp"
#include "base/shared_memory.hpp"
#include "base/versions/catch.hpp"

namespace xb {
namespace {

struct Parcel {
  std::string name;
  std::vector<std::string> parts;
  std::optional<u32> count;
  SharedFd file;
  XB_WIRE_FIELDS(name, parts, count, file)
};

TEST_CASE("a message of any size arrives with its fds", "[base]") {
  const size_t size = GENERATE(0, 100, 1 << 20);
  auto [near, far] = Channel::create_pair().value();
  const Parcel sent{std::string(size, 'x'),
                    {"a", ""},
                    7,
                    share(create_sealed_file("test", contents_of(std::string("body"))).value())};
  REQUIRE(near.send(sent));

  const Parcel received = far.receive<Parcel>().value();
  CHECK(received.name == sent.name);
  CHECK(received.parts == sent.parts);
  CHECK(received.count == 7);
  CHECK(read_all(received.file->get()).value() == "body");
}

TEST_CASE("a message that is cut short is refused", "[base]") {
  Message message = encode(Parcel{"name", {"a", "b"}, 1, nullptr});
  while (!message.bytes.empty()) {
    message.bytes.pop_back();
    CHECK(decode<Parcel>(message).error().code == EPROTO);
  }
}

TEST_CASE("a message with more than its type holds is refused", "[base]") {
  Message message = encode(Parcel{"name", {}, 1, nullptr});
  REQUIRE(decode<Parcel>(message));
  SECTION("a byte") { message.bytes.push_back(0); }
  SECTION("an fd") { message.fds.push_back(share(Fd())); }
  CHECK(decode<Parcel>(message).error().code == EPROTO);
}

TEST_CASE("a truth value is 0 or 1", "[base]") {
  CHECK(decode<bool>({{1}}).value());
  CHECK(decode<bool>({{2}}).error().code == EPROTO);
  CHECK(decode<std::optional<u8>>({{2, 0}}).error().code == EPROTO);
}

TEST_CASE("an answer carries its error", "[base]") {
  auto [near, far] = Channel::create_pair().value();
  REQUIRE(far.answer(Result<u32>(fail(EBUSY, "in use by {}", 3))));
  const Error error = near.await<u32>().error();
  CHECK(error.code == EBUSY);
  CHECK(error.why == "in use by 3");
}

TEST_CASE("what a peer sent before it went still arrives", "[base]") {
  auto [near, far] = Channel::create_pair().value();
  REQUIRE(near.send(1));
  REQUIRE(far.send(2));
  far.release();
  CHECK(near.receive<int>().value() == 2);
  CHECK(near.receive<int>().error().code == EPIPE);
}

}  // namespace
}  // namespace xb
