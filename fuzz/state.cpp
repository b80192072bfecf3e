#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/durable/durable_table.hpp"
#include "base/files.hpp"
#include "broker/calls/session.hpp"
#include "broker/containers/kept_pins.hpp"
#include "broker/ports/steered_port.hpp"
#include "broker/ports/tap_port.hpp"
#include "broker/publish/publisher.hpp"
#include "fuzz/target.hpp"

namespace xb::fuzz {
namespace {

// Enough for several pages, and for values that overflow one.
DurableTable::Rows sample_rows() {
  DurableTable::Rows rows;
  for (u32 row = 0; row < 24; ++row)
    rows[fmt::format("map/{}", row)] = Bytes(size_t{row} * row * 9, static_cast<u8>(row));
  return rows;
}

std::string file_with(const DurableTable::Rows& rows, const std::string& path) {
  require(DurableTable::create(path).has_value());
  require(DurableTable::open(path).value().apply({rows.begin(), rows.end()}).has_value());
  return read_file(path).value();
}

// Each three bytes of `damage` are an offset and a byte to put there. The table must be refused,
// or give what was stored.
void read_damaged_table(ByteView damage) {
  const std::string path = fmt::format("/dev/shm/xdp-broker-fuzz-{}", ::getpid());
  static const DurableTable::Rows kRows = sample_rows();
  static const std::string kIntact = file_with(kRows, path);
  std::string file = kIntact;
  for (; damage.size() >= 3; damage = damage.subspan(3))
    file[(damage[0] << 8 | damage[1]) % file.size()] = static_cast<char>(damage[2]);
  require(write_all(open_file(path, O_WRONLY | O_CREAT, 0600).value().get(), contents_of(file))
              .has_value());
  if (const Result<DurableTable> table = DurableTable::open(path)) {
    const Result<DurableTable::Rows> rows = table->read_all();
    require(rows ? *rows == kRows : read_file(path).value() == file);
  }
  std::filesystem::remove(path);
  std::filesystem::remove(path + "-journal");
}

template <typename... Records>
void decode_as_each(const Message& message) {
  const auto check = [&]<typename T>(const Result<T>& record) {
    require(!record || decode<T>(encode(*record)).has_value());
  };
  (check(decode<Records>(message)), ...);
}

}  // namespace

// The first byte chooses between the two, and the number of a record's fds.
void try_state(ByteView input) {
  using namespace broker;
  if (input.empty()) return;
  const ByteView rest = input.subspan(1);
  if (input[0] >= 0x80) return read_damaged_table(rest);
  static const SharedFd kFile = share(open_file("/dev/null", O_RDONLY).value());
  decode_as_each<Btf::Record, Map::Record, ProgramRecord, Publisher::CodeRecord,
                 SteeredPort::Record, TapPort::Record, PortNetworks::Record, Session::Record,
                 KeptPins::Record>({Bytes(rest.begin(), rest.end()), {input[0] % 16U, kFile}});
}

}  // namespace xb::fuzz
