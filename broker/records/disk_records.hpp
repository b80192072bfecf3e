#pragma once

#include "base/durable/durable_table.hpp"
#include "broker/common/locks.hpp"
#include "broker/records/kept_file.hpp"
#include "broker/state/vault.hpp"

namespace xb::broker {

// The vault's records, in the state directory. They outlive every process.
class DiskRecords final : public RecordStore {
 public:
  struct Row {
    u32 version = 0;
    Bytes bytes;
    std::vector<KeptFile> files;
    XB_WIRE_FIELDS(version, bytes, files)
  };

  static Result<std::unique_ptr<DiskRecords>> open(const std::string& broker_directory,
                                                   FdHolder& holder, HeldFds inherited);
  // Once, before any change. EUCLEAN, with nothing touched, if they are damaged.
  Result<Vault::Records> load();

  Result<> put(RawRecord record) override;
  Result<> erase(const std::string& key) override;
  Result<Fd> create_memory(u64 size) override { return files_.create_memory(size); }

 private:
  // It does not hold the fd open, but knows it again when the record is rewritten.
  struct Named {
    std::weak_ptr<const Fd> fd;
    KeptFile file;
  };

  DiskRecords(DurableTable table, KeptFiles files)
      : table_(std::move(table)), files_(std::move(files)) {}

  Mutex mutex_{Rank::records};
  DurableTable table_;
  KeptFiles files_;
  std::map<std::string, std::vector<Named>> named_;  // By record, but for constants.
};

}  // namespace xb::broker
