#pragma once

#include "base/durable/durable_table.hpp"
#include "base/durable/fd_holder.hpp"

namespace xb::bpffs {

// What the next server needs: rows on disk, and the fds of the FUSE connections. Commit a change
// before you acknowledge it. Later builds read the rows; see state::kVersion.
class SavedState {
 public:
  static constexpr const char* kFdPrefix = "fuse-";  // Of every name that it has held.

  static Result<SavedState> open(const std::string& path, FdHolder& holder, HeldFds inherited_fds) {
    DurableTable table = TRY(DurableTable::open(path));
    DurableTable::Rows rows = TRY(table.read_all());
    return SavedState(std::move(table), std::move(rows), holder, std::move(inherited_fds));
  }

  // A row is named by its struct's `kName`, and by a key.
  template <typename Row>
  void put(const std::string& key, const Row& row) {
    changes_[name_of<Row>(key)] = encode(row).bytes;
  }
  template <typename Row>
  void erase(const std::string& key) {
    changes_[name_of<Row>(key)] = std::nullopt;
  }
  // On failure the changes wait for the next commit.
  Result<> commit() {
    if (changes_.empty()) return {};
    return table_.apply(changes_).map([this] { changes_.clear(); });
  }

  // The predecessor's rows whose keys start so, each once.
  template <typename Row>
  Result<std::vector<Row>> take(const std::string& key_prefix = "") {
    const std::string prefix = name_of<Row>(key_prefix);
    std::vector<Row> rows;
    auto next = inherited_.lower_bound(prefix);
    for (; next != inherited_.end() && next->first.starts_with(prefix);
         next = inherited_.erase(next)) {
      Result<Row> row = decode<Row>({std::move(next->second)});
      if (!row) return fail(EUCLEAN, "the row {} of bpffs is malformed", next->first);
      rows.push_back(std::move(*row));
    }
    return rows;
  }
  // Also releases the fds that no row has asked for.
  Result<> check_all_taken() {
    for (const auto& [name, fd] : std::exchange(inherited_fds_, {})) {
      if (fd) holder_.release(name);
    }
    if (inherited_.empty()) return {};
    return fail(EUCLEAN, "the row {} of bpffs belongs to nothing", inherited_.begin()->first);
  }

  [[nodiscard]] FdHolder& holder() const { return holder_; }
  // Null if it was lost with its holders.
  SharedFd take_fd(const std::string& name) {
    auto node = inherited_fds_.extract(name);
    return node ? node.mapped() : nullptr;
  }

 private:
  SavedState(DurableTable table, DurableTable::Rows rows, FdHolder& holder, HeldFds fds)
      : table_(std::move(table)),
        inherited_(std::move(rows)),
        holder_(holder),
        inherited_fds_(std::move(fds)) {}

  template <typename Row>
  static std::string name_of(const std::string& key) {
    return fmt::format("{}/{}", Row::kName, key);
  }

  DurableTable table_;
  DurableTable::Rows inherited_;
  DurableTable::Changes changes_;
  FdHolder& holder_;
  HeldFds inherited_fds_;
};

}  // namespace xb::bpffs
