#include "base/durable/durable_table.hpp"

#include <sqlite3.h>
#include <zlib.h>
#include "base/scope_guard.hpp"

namespace xb {
namespace {

// SQLite checks its own structure, and not what a row holds.
i64 checksum(const std::string& key, ByteView value) {
  const uLong of_key = ::crc32_z(0, contents_of(key).data(), key.size());
  return static_cast<i64>(value.empty() ? of_key : ::crc32_z(of_key, value.data(), value.size()));
}

template <typename Sequence>
Sequence column(sqlite3_stmt* row, int index) {
  const auto* start = static_cast<const u8*>(::sqlite3_column_blob(row, index));
  return Sequence(start, start + ::sqlite3_column_bytes(row, index));
}

}  // namespace

DurableTable::DurableTable(std::string path)
    : path_(std::move(path)),
      database_(nullptr, ::sqlite3_close_v2),
      put_(nullptr, ::sqlite3_finalize),
      erase_(nullptr, ::sqlite3_finalize) {}

Result<DurableTable> DurableTable::connect(const std::string& path, int flags) {
  constexpr int kPredecessorPatienceMs = 1000;  // A killed one may still be closing its files.
  DurableTable table(path);
  sqlite3* database = nullptr;
  const int opened = ::sqlite3_open_v2(path.c_str(), &database, flags, nullptr);
  table.database_.reset(database);
  if (opened != SQLITE_OK) return table.failure();
  ::sqlite3_busy_timeout(database, kPredecessorPatienceMs);
  TRY(table.execute(
      "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = PERSIST; PRAGMA synchronous = OFF;"
      "PRAGMA temp_store = MEMORY"));
  return table;
}

Result<> DurableTable::create(const std::string& path) {
  return TRY(connect(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE))
      .execute("CREATE TABLE rows (key TEXT PRIMARY KEY, value BLOB, checksum INTEGER)");
}

Result<DurableTable> DurableTable::open(const std::string& path) {
  DurableTable table = TRY(connect(path, SQLITE_OPEN_READWRITE));
  table.put_ = TRY(table.prepare("REPLACE INTO rows VALUES (?, ?, ?)"));
  table.erase_ = TRY(table.prepare("DELETE FROM rows WHERE key = ?"));

  return table;
}

Failure DurableTable::failure() const {
  const int code = ::sqlite3_errcode(database_.get());
  const int cause = ::sqlite3_system_errno(database_.get());
  const char* text = ::sqlite3_errmsg(database_.get());
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR || cause == ENOENT) {
    return fail(EUCLEAN, "{} is damaged: {}", path_, text);
  }
  const Error error{code == SQLITE_FULL ? ENOSPC : (cause != 0 ? cause : EIO)};
  return fail(error.code, "{}: {}: {}", path_, text, error.text());
}

Result<> DurableTable::execute(const char* sql) const {
  if (::sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr) == SQLITE_OK) return {};
  return failure();
}

Result<DurableTable::Statement> DurableTable::prepare(const char* sql) const {
  sqlite3_stmt* statement = nullptr;
  if (::sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
    return failure();
  }
  return Statement(statement, ::sqlite3_finalize);
}

Result<DurableTable::Rows> DurableTable::read_all() const {
  const Statement check = TRY(prepare("PRAGMA integrity_check(1)"));
  if (::sqlite3_step(check.get()) != SQLITE_ROW) return failure();
  if (column<std::string>(check.get(), 0) != "ok") {
    return fail(EUCLEAN, "{} is damaged: it fails SQLite's integrity check", path_);
  }
  Rows rows;
  const Statement row = TRY(prepare("SELECT key, value, checksum FROM rows"));
  for (int step = 0; (step = ::sqlite3_step(row.get())) != SQLITE_DONE;) {
    if (step != SQLITE_ROW) return failure();
    const auto key = column<std::string>(row.get(), 0);
    const Bytes& value = rows[key] = column<Bytes>(row.get(), 1);
    if (checksum(key, value) != ::sqlite3_column_int64(row.get(), 2)) {
      return fail(EUCLEAN, "{} is damaged: a row has the wrong checksum", path_);
    }
  }
  // A first write opens the journal, which then stays open.
  TRY(execute("PRAGMA user_version = 0"));
  return rows;
}

Result<> DurableTable::change(const std::string& key, const std::optional<Bytes>& value) const {
  sqlite3_stmt* statement = value ? put_.get() : erase_.get();
  const ScopeGuard reset([&] { ::sqlite3_reset(statement); });
  ::sqlite3_bind_text64(statement, 1, key.data(), key.size(), SQLITE_STATIC, SQLITE_UTF8);
  if (value) {
    ::sqlite3_bind_blob64(statement, 2, value->data(), value->size(), SQLITE_STATIC);
    ::sqlite3_bind_int64(statement, 3, checksum(key, *value));
  }
  if (::sqlite3_step(statement) != SQLITE_DONE) return failure();
  return {};
}

Result<> DurableTable::apply(const Changes& changes) const {
  if (changes.size() == 1) return change(changes.begin()->first, changes.begin()->second);
  TRY(execute("BEGIN"));
  ScopeGuard roll_back([&] { (void)execute("ROLLBACK"); });
  for (const auto& [key, value] : changes) TRY(change(key, value));
  TRY(execute("COMMIT"));
  roll_back.dismiss();
  return {};
}

}  // namespace xb
