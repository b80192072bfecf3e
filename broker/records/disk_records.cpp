#include "broker/records/disk_records.hpp"

#include <algorithm>
#include "base/scope_guard.hpp"

namespace xb::broker {

Result<std::unique_ptr<DiskRecords>> DiskRecords::open(const std::string& broker_directory,
                                                       FdHolder& holder, HeldFds inherited) {
  const state::Paths paths(broker_directory);
  DurableTable table = TRY(DurableTable::open(paths.records));
  KeptFiles files = TRY(KeptFiles::open(paths, holder, std::move(inherited)));
  return std::unique_ptr<DiskRecords>(new DiskRecords(std::move(table), std::move(files)));
}

Result<Vault::Records> DiskRecords::load() {
  std::map<std::string, Row> rows;
  std::vector<const KeptFile*> files;
  for (auto& [key, bytes] : TRY(table_.read_all())) {
    Result<Row> row = decode<Row>({std::move(bytes)});
    if (!row) return fail(EUCLEAN, "record {} is malformed", key);
    for (const KeptFile& file : (rows[key] = std::move(*row)).files) files.push_back(&file);
  }
  const std::vector<SharedFd> fds = TRY(files_.reopen(files));
  files_.drop_all_but(files);

  Vault::Records records;
  auto fd = fds.begin();
  for (auto& [key, row] : rows) {
    RawRecord& record = records[key] = {key, row.version, std::move(row.bytes)};
    for (const KeptFile& file : row.files) {
      record.fds.push_back(*fd++);
      if (file.kind != KeptFile::Kind::constant) named_[key].push_back({record.fds.back(), file});
    }
  }
  return records;
}

// A row names only what is kept already, and that is dropped only once no row names it.
Result<> DiskRecords::put(RawRecord record) {
  const std::lock_guard lock(mutex_);
  const auto known = named_.find(record.key);
  std::vector<Named> outdated = known != named_.end() ? known->second : std::vector<Named>();
  std::vector<KeptFile> added;
  ScopeGuard undo([&] {
    for (const KeptFile& file : added) files_.drop(file);
  });
  Row row{record.version, std::move(record.bytes)};
  std::vector<Named> named;
  for (const SharedFd& fd : record.fds) {
    const auto same = std::find_if(outdated.begin(), outdated.end(),
                                   [&](const Named& old) { return old.fd.lock() == fd; });
    if (same != outdated.end()) {
      row.files.push_back(same->file);
      outdated.erase(same);
    } else {
      row.files.push_back(added.emplace_back(TRY(files_.keep(fd))));
    }
    if (row.files.back().kind != KeptFile::Kind::constant) named.push_back({fd, row.files.back()});
  }
  TRY(table_.apply({{record.key, encode(row).bytes}}));
  undo.dismiss();
  for (const Named& old : outdated) files_.drop(old.file);
  named_[record.key] = std::move(named);
  return {};
}

Result<> DiskRecords::erase(const std::string& key) {
  const std::lock_guard lock(mutex_);
  TRY(table_.apply({{key, std::nullopt}}));
  if (const auto node = named_.extract(key)) {
    for (const Named& old : node.mapped()) files_.drop(old.file);
  }
  return {};
}

}  // namespace xb::broker
