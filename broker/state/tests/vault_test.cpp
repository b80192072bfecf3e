#include "base/files.hpp"
#include "base/versions/catch.hpp"
#include "broker/tests/rig.hpp"

namespace xb::broker::test {
namespace {

struct Note {
  static constexpr RecordType kType{"note", 3};
  u32 id = 0;
  std::string text;
  XB_WIRE_FIELDS(id, text)
};

struct Shelf {
  Result<std::vector<std::string>> read_back() {
    std::vector<std::string> texts;
    Vault next(store, records);
    TRY(next.restore<Note>([&](const Note& note) -> Result<> {
      if (note.text == "stale") return fail(ESTALE);
      texts.push_back(note.text);
      return {};
    }));
    TRY(next.check_all_restored());
    return texts;
  }

  Vault::Records records;
  MemoryStore store{records};
  Vault vault{store, {}};
};

TEST_CASE_METHOD(Shelf, "the next broker gets the last record of each key", "[broker]") {
  for (const Note& note : {Note{1, "old"}, {1, "new"}, {2, "forgotten"}, {3, "stale"}})
    REQUIRE(vault.keep(note));
  vault.forget(Note::kType, 2);
  CHECK(read_back().value() == std::vector<std::string>{"new"});
  CHECK(records.size() == 1);
}

TEST_CASE_METHOD(Shelf, "a record that is not exactly as written is refused by name", "[broker]") {
  REQUIRE(vault.keep(Note{1, "text"}));
  RawRecord& record = records.at("note/1");
  SECTION("another version") { ++record.version; }
  SECTION("cut short") { record.bytes.pop_back(); }
  SECTION("longer") { record.bytes.push_back(0); }
  SECTION("with an fd") { record.fds.push_back(share(Fd())); }
  SECTION("under another's key") { record.bytes[0] = 2; }

  const auto texts = read_back();
  REQUIRE(code_of(texts) == EUCLEAN);
  CHECK_THAT(texts.error().why, Catch::Matchers::ContainsSubstring("record note/1"));
  CHECK(records.contains("note/1"));
}

TEST_CASE_METHOD(Shelf, "a record that nobody restores is noticed", "[broker]") {
  records["notes/1"] = {};
  CHECK_THAT(read_back().error().why, Catch::Matchers::ContainsSubstring("notes/1"));
}

TEST_CASE_METHOD(Shelf, "lasting memory keeps its contents, and its size", "[broker]") {
  const RecordType type{"memory", 1};
  REQUIRE(
      write_all(vault.lasting_memory(type, 4).value()->get(), contents_of(std::string("kept"))));
  CHECK(read_all(Vault(store, records).lasting_memory(type, 4).value()->get()).value() == "kept");
  CHECK(code_of(Vault(store, records).lasting_memory(type, 8)) == EUCLEAN);
  CHECK(code_of(Vault(store, records).lasting_memory({"memory", 2}, 4)) == EUCLEAN);
}

}  // namespace

}  // namespace xb::broker::test
