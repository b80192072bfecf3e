#include <filesystem>
#include <fstream>

#include "base/files.hpp"
#include "base/versions/catch.hpp"
#include "broker/store/stored_code.hpp"
#include "broker/verify/kernel_verifier.hpp"

namespace xb::broker {
namespace {

using Catch::Matchers::ContainsSubstring;

struct SignedStore {
  SignedStore() {
    REQUIRE(::mkdtemp(root.data()) != nullptr);
    SecretKey::generate(root + "/key").value();
    store = Store::open({root + "/store", root + "/key", {root + "/key.pub"}}).value();
  }
  ~SignedStore() { std::filesystem::remove_all(root); }

  [[nodiscard]] std::string only_file() const {
    return std::filesystem::directory_iterator(root + "/store")->path();
  }
  static void overwrite(const std::string& path, const std::string& contents) {
    std::ofstream(path, std::ios::binary) << contents;
  }

  std::string root = "/tmp/store-test.XXXXXX";
  Store store;
};

const Subject kSubject{1, 2, 3};
const Bytes kContents{4, 5, 6};

TEST_CASE_METHOD(SignedStore, "any change to a stored file is refused by name", "[store]") {
  REQUIRE(store.put(Signed::certificate, kSubject, kContents));
  CHECK(store.list(Signed::certificate)(kSubject));
  CHECK_FALSE(store.list(Signed::native_object)(kSubject));
  CHECK(store.get(Signed::certificate, kSubject).value() == kContents);
  CHECK(store.get(Signed::certificate, Subject{}).error().code == ENOENT);

  const std::string path = only_file();
  const std::string intact = read_file(path).value();
  for (size_t at = 0; at < intact.size(); ++at) {
    std::string altered = intact;
    altered[at] ^= 1;
    for (const std::string& contents : {altered, intact.substr(0, at)}) {
      overwrite(path, contents);
      REQUIRE_THAT(store.get(Signed::certificate, kSubject).error().why, ContainsSubstring(path));
    }
  }
}

TEST_CASE_METHOD(SignedStore, "a stored file cannot stand in for another", "[store]") {
  REQUIRE(store.put(Signed::certificate, kSubject, kContents));
  const std::string path = only_file();
  const std::string stem = root + "/store/" + std::string(64, '0');
  std::filesystem::copy(path, stem + ".certificate");
  CHECK_THAT(store.get(Signed::certificate, Subject{}).error().why,
             ContainsSubstring("another name"));
  std::filesystem::copy(path, std::filesystem::path(path).replace_extension("object"));
  CHECK_THAT(store.get(Signed::native_object, kSubject).error().why,
             ContainsSubstring("another purpose"));
}

TEST_CASE_METHOD(SignedStore, "only a trusted key's files are read", "[store]") {
  REQUIRE(store.put(Signed::certificate, kSubject, kContents));
  SecretKey::generate(root + "/other").value();
  const Store wary = Store::open({root + "/store", "", {root + "/other.pub"}}).value();
  CHECK_THAT(wary.get(Signed::certificate, kSubject).error().why, ContainsSubstring("not trusted"));
}

TEST_CASE_METHOD(SignedStore, "keys are never overwritten or mistaken for each other", "[store]") {
  CHECK(SecretKey::generate(root + "/key").error().code == EEXIST);
  CHECK_THAT(PublicKey::read(root + "/key").error().why, ContainsSubstring("not a public key"));
  CHECK_THAT(SecretKey::read(root + "/key.pub").error().why, ContainsSubstring("not a secret key"));
  CHECK(std::filesystem::status(root + "/key").permissions() == std::filesystem::perms(0600));

  std::string line = read_file(root + "/key.pub").value();
  line.pop_back();
  overwrite(root + "/mailed.pub", "\xef\xbb\xbf" + line + "\r\n");
  CHECK(PublicKey::read(root + "/mailed.pub").value() == store.trusted_keys()[0]);
  overwrite(root + "/cut.pub", line.substr(0, line.size() - 2));
  CHECK_THAT(PublicKey::read(root + "/cut.pub").error().why, ContainsSubstring("damaged"));
}

TEST_CASE_METHOD(SignedStore, "a CPU never gets an object that needs more than it has", "[store]") {
  const protocol::CompileJob job{.instructions = {{.code = BPF_JMP | BPF_EXIT}}};
  const Bytes tuned{1};
  const Bytes portable{2};
  const auto with_job = [&](Bytes object) {
    const Bytes source = encode(job).bytes;
    const std::string mark = "xdpbjob1";
    for (const Bytes& part :
         {source, encode(u64{source.size()}).bytes, Bytes(mark.begin(), mark.end())})
      object.insert(object.end(), part.begin(), part.end());
    return object;
  };
  std::vector<std::string> fewer_flags = instruction_set_flags();
  fewer_flags.pop_back();

  REQUIRE(store_code(store, job, Tuning::this_cpu, tuned));
  CHECK(find_stored_code(store, job, instruction_set_flags()).value() == with_job(tuned));
  CHECK_FALSE(find_stored_code(store, job, fewer_flags));
  REQUIRE(store_code(store, job, Tuning::any_cpu, portable));
  CHECK(find_stored_code(store, job, fewer_flags).value() == with_job(portable));
}

// These bytes were made by docs/signing.md, without this code. Users have such files: never change
// them.
TEST_CASE_METHOD(SignedStore, "keys and certificates of format 1 still open", "[store]") {
  overwrite(root + "/old",
            "xdp-broker-secret-key 1 "
            "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f\n");
  overwrite(root + "/old.pub",
            "xdp-broker-public-key 1 "
            "03a107bff3ce10be1d70dd18e74bc09967e4d6309ba50d5f1ddc8664125531b8\n");
  const std::string certificate =
      "786470627369676e010000000100000003a107bff3ce10be1d70dd18e74bc09967e4d6309ba50d5f"
      "1ddc8664125531b82400000000000000056540d55aa02542dd8fa68b2b679e61b5aec578ded4b6be"
      "58b937b1947eb122020000008b51eb85f6b0cbca77471b8099e20663df916172cb6056d63bea3f98"
      "b48baff4949da5672905dc4e9432f4d9a2d396140f2b097cd7790bba670b29a49d19ad0b";
  std::string bytes;
  for (size_t at = 0; at < certificate.size(); at += 2) {
    bytes += static_cast<char>(std::stoi(certificate.substr(at, 2), nullptr, 16));
  }
  overwrite(
      root + "/store/056540d55aa02542dd8fa68b2b679e61b5aec578ded4b6be58b937b1947eb122.certificate",
      bytes);

  const ProgramDescription program{
      .type = BPF_PROG_TYPE_XDP,
      .license = "GPL",
      .instructions = {{.code = BPF_ALU64 | BPF_MOV, .imm = XDP_PASS},
                       {.code = BPF_JMP | BPF_EXIT}},
      .maps = {{.shape = {BPF_MAP_TYPE_ARRAY, 4, 2, 1, BPF_F_RDONLY_PROG},
                .constant_contents = std::make_shared<Bytes>(Bytes{7, 8})}}};
  const Subject subject = subject_of_program(program, *make_kernel_verifier(), ~u64{0});
  const Store old = Store::open({root + "/store", "", {root + "/old.pub"}}).value();
  CHECK(old.get(Signed::certificate, subject).value() == Bytes{2, 0, 0, 0});
  CHECK(SecretKey::read(root + "/old").value().public_key() == old.trusted_keys()[0]);
}

}  // namespace
}  // namespace xb::broker
