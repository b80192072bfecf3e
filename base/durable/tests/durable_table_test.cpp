#include "base/durable/durable_table.hpp"
#include <sys/wait.h>
#include <filesystem>
#include "base/files.hpp"
#include "base/replace_file.hpp"
#include "base/versions/catch.hpp"

namespace xb {
namespace {

struct TableFile {
  TableFile() {
    REQUIRE(::mkdtemp(directory.data()) != nullptr);
    path = directory + "/table.db";
    REQUIRE(DurableTable::create(path));
  }
  ~TableFile() { std::filesystem::remove_all(directory); }

  [[nodiscard]] Result<DurableTable::Rows> rows() const {
    return TRY(DurableTable::open(path)).read_all();
  }
  void apply(const DurableTable::Changes& changes) const {
    REQUIRE(DurableTable::open(path).value().apply(changes));
  }

  std::string directory = "/tmp/xb-table-XXXXXX";
  std::string path;
};

}  // namespace

TEST_CASE_METHOD(TableFile, "a table holds what was last written") {
  apply({{"a", Bytes{1}}, {"b", Bytes{2}}, {"empty", Bytes{}}});
  apply({{"a", std::nullopt}, {"b", Bytes(100'000, 3)}});
  CHECK(rows().value() == DurableTable::Rows{{"b", Bytes(100'000, 3)}, {"empty", {}}});
}

TEST_CASE_METHOD(TableFile, "a writer that is killed leaves each change whole or undone") {
  for (int round = 0; round < 20; ++round) {
    const pid_t writer = ::fork();
    if (writer == 0) {
      const DurableTable table = DurableTable::open(path).value();
      ::ualarm(1000 + round * 137, 0);
      for (u8 value = 0;; ++value)
        (void)table.apply({{"a", Bytes(9000, value)}, {"b", Bytes(9000, value)}});
    }
    ::waitpid(writer, nullptr, 0);
    DurableTable::Rows left = rows().value();
    CHECK(left["a"] == left["b"]);
  }
}

TEST_CASE_METHOD(TableFile, "damage to a table is noticed") {
  apply({{"key", Bytes(20'000, 'v')}});
  std::string file = read_file(path).value();
  SECTION("a changed value") { file[file.find("vvvvvvvv")] = 'w'; }
  SECTION("a changed key") { file[file.find("keyvvv")] = 'j'; }
  SECTION("half of it") { file.resize(file.size() / 2); }
  SECTION("nothing") { file.clear(); }
  SECTION("another kind of file") { file = "not a database, but long enough to have a header"; }
  REQUIRE(replace_file(path, contents_of(file)));
  const Result<DurableTable::Rows> read = rows();
  REQUIRE_FALSE(read);
  CHECK(read.error().code == EUCLEAN);
  CHECK(read_file(path).value() == file);
}

}  // namespace xb
