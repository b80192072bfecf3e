#pragma once

#include <fcntl.h>

#include <list>

#include "broker/state/vault.hpp"

namespace xb::broker {

// The memory of maps that have gone, for as long as a client still has it mapped or open. A file
// handle finds that out without keeping it alive. The owner's lock guards this.
class Leftovers {
 public:
  struct Record {
    static constexpr RecordType kType{"leftover", 1};
    u64 id = 0;
    std::string tenant;
    u64 bytes = 0;
    Bytes handle;  // A struct file_handle.
    XB_WIRE_FIELDS(id, tenant, bytes, handle)
  };

  explicit Leftovers(Vault& vault) : vault_(vault) {}

  Result<> restore() {
    return vault_.restore<Record>([this](Record record) -> Result<> {
      last_id_ = std::max(last_id_, record.id);
      records_.push_back(std::move(record));
      return {};
    });
  }

  // `memory` is from Vault::create_memory().
  Result<> add(const std::string& tenant, u64 bytes, const Fd& memory) {
    Record record{++last_id_, tenant, bytes, Bytes(sizeof(file_handle) + MAX_HANDLE_SZ)};
    handle_of(record)->handle_bytes = MAX_HANDLE_SZ;
    int mount = 0;
    TRY(checked(::name_to_handle_at(memory.get(), "", handle_of(record), &mount, AT_EMPTY_PATH),
                "follow a map's memory"));
    TRY(vault_.keep(record));
    records_.push_back(std::move(record));
    return {};
  }

  void forget_freed() {
    if (records_.empty()) return;
    const Result<Fd> beside = vault_.create_memory(0);
    records_.remove_if([&](Record& record) {
      if (!beside) return false;
      const Fd file(::open_by_handle_at(beside->get(), handle_of(record), O_PATH | O_CLOEXEC));
      if (file || errno != ESTALE) return false;
      vault_.forget(Record::kType, record.id);
      return true;
    });
  }

  [[nodiscard]] u64 bytes_of(const std::string& tenant) const {
    u64 bytes = 0;
    for (const Record& record : records_) bytes += record.tenant == tenant ? record.bytes : 0;
    return bytes;
  }

 private:
  static file_handle* handle_of(Record& record) {
    return reinterpret_cast<file_handle*>(record.handle.data());
  }

  Vault& vault_;
  std::list<Record> records_;
  u64 last_id_ = 0;
};

}  // namespace xb::broker
