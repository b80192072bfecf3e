#pragma once

#include <string>
#include <vector>

namespace xb::cli {

// Text in aligned columns, under a row of headings.
class Table {
 public:
  using Row = std::vector<std::string>;

  explicit Table(Row headings) : rows_{std::move(headings)} {}

  // Has as many cells as there are headings.
  void add(Row row) { rows_.push_back(std::move(row)); }
  [[nodiscard]] std::string text() const;

 private:
  std::vector<Row> rows_;
};

}  // namespace xb::cli
