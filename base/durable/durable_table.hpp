#pragma once

#include <map>
#include <memory>
#include <string>
#include "base/bytes.hpp"
#include "base/result.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace xb {

// Named values in one file, which outlive the process but not a crash of the host. One process has
// it open, for one thread at a time. It needs no further fd once it is read.
class DurableTable {
 public:
  using Rows = std::map<std::string, Bytes>;
  using Changes = std::map<std::string, std::optional<Bytes>>;  // No value erases the row.

  static Result<> create(const std::string& path);
  static Result<DurableTable> open(const std::string& path);

  // EUCLEAN, with the file untouched, if it is damaged.
  [[nodiscard]] Result<Rows> read_all() const;
  // All of them or none, even if the process is killed.
  [[nodiscard]] Result<> apply(const Changes& changes) const;

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  static Result<DurableTable> connect(const std::string& path, int flags);
  explicit DurableTable(std::string path);
  [[nodiscard]] Failure failure() const;
  [[nodiscard]] Result<> execute(const char* sql) const;
  [[nodiscard]] Result<Statement> prepare(const char* sql) const;
  [[nodiscard]] Result<> change(const std::string& key, const std::optional<Bytes>& value) const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  Statement put_;
  Statement erase_;
};

}  // namespace xb
