#include "broker/bpf/client_log.hpp"

#include <climits>

namespace xb::broker {
namespace {

constexpr u32 kLogLevelBits = 0xf;
constexpr u32 kFixedLog = 8;  // Keep the start of a log that does not fit, not its end.

}  // namespace

Result<ClientLog> ClientLog::open(const Request& request, u64 address, u32 size, u32 level,
                                  const u32& true_size) {
  ClientLog log(request.client);
  const u64 true_size_offset = bytes_of(true_size).data() - request.attr.bytes;
  if (request.attr_size() >= true_size_offset + sizeof(true_size)) {
    log.true_size_addresses_.push_back(request.call.args[1] + true_size_offset);
  }

  if ((request.call.args[0] & abi::kCommonAttrs) != 0) {
    abi::CommonAttr common{};
    const u64 common_address = request.call.args[3];
    const auto common_size = static_cast<u32>(request.call.args[4]);
    TRY(read_extensible(request.client, common_address, common_size, writable_bytes_of(common)));
    if (address == 0 && common.log_buf != 0) {
      address = common.log_buf;
      size = common.log_size;
      level = common.log_level;
    }
    if (common.log_buf != 0 &&
        (address != common.log_buf || size != common.log_size || level != common.log_level)) {
      return fail(EINVAL);
    }
    constexpr u64 kOffset = offsetof(abi::CommonAttr, log_true_size);
    if (common_size >= kOffset + sizeof(u32)) {
      log.true_size_addresses_.push_back(common_address + kOffset);
    }
  }

  if ((address == 0) != (size == 0) || (address != 0 && level == 0) ||
      (level & ~kLogLevelBits) != 0 || size > UINT_MAX >> 2) {
    return fail(EINVAL);
  }
  log.address_ = address;
  log.wanted_ = {.level = level, .size = size};
  return log;
}

Result<> ClientLog::deliver(const Verdict& verdict) const {
  for (const u64 address : true_size_addresses_) {
    TRY(client_->write_value(address, verdict.log_true_size));
  }
  if (address_ != 0 && verdict.log_true_size + verdict.log.size() > 0) {
    std::string text = verdict.log;
    if (const size_t room = wanted_.size - 1; text.size() > room) {
      text = text.substr((wanted_.level & kFixedLog) != 0 ? 0 : text.size() - room, room);
    }
    text.push_back('\0');
    TRY(client_->write(address_, contents_of(text)));
  }
  if (verdict.error != 0) return fail(verdict.error);
  return {};
}

Failure ClientLog::refuse(const Error& error, Verdict so_far) const {
  so_far.error = 0;
  if (wanted_.level != 0 && !error.why.empty()) {
    so_far.log += error.why + "\n";
    so_far.log_true_size = std::max(so_far.log_true_size, 1U) + error.why.size() + 1;
  }
  const Result<> delivered = deliver(so_far);
  return fail(delivered ? error : delivered.error());
}

}  // namespace xb::broker
