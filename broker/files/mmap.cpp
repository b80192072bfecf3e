
#include <sys/mman.h>

#include "base/linux_bpf.hpp"
#include "broker/files/syscalls.hpp"
#include "runtime/streams/layout.hpp"

namespace xb::broker {
namespace {

struct MappingRequest {
  u64 offset;
  u64 length;
  bool writable;

  [[nodiscard]] bool fits_in(u64 size) const { return length <= size && offset <= size - length; }
};

Result<> check_array_mapping(const runtime::MapShape& shape, const MappingRequest& request) {
  const u64 size = round_up(round_up(shape.value_size, 8) * shape.max_entries, kPageSize);
  if ((shape.flags & BPF_F_MMAPABLE) == 0 || !request.fits_in(size)) return fail(EINVAL);
  return {};
}

Result<> check_ring_mapping(const runtime::MapShape& shape, const MappingRequest& request) {
  // Only the consumer's position is the reader's to write.
  if (request.writable && (request.offset != 0 || request.length != kPageSize)) return fail(EPERM);
  if (!request.fits_in(runtime::ring_mappable_size(shape.max_entries))) return fail(EINVAL);
  return {};
}

Result<> check_mapping(const Map& map, const MappingRequest& request) {
  const runtime::MapShape& shape = map.shape();
  if (!map.type().is_supported()) {
    return fail(abi::kENOTSUPP, "cannot map '{}': {}", map.name(), map.why_unsupported());
  }
  const bool is_ring = map.type().is_ring_buffer();
  if ((!is_ring && !map.type().is_one_block) || map.has_special_fields()) {
    return fail(abi::kENOTSUPP);
  }
  if (request.writable && map.is_frozen()) return fail(EPERM);
  if (request.writable && (shape.flags & BPF_F_RDONLY_PROG) != 0) return fail(EACCES);
  return is_ring ? check_ring_mapping(shape, request) : check_array_mapping(shape, request);
}

}  // namespace

Result<Reply> handle_mmap(Handles& handles, Call& call) {
  const Result<ObjectFile> file = handles.resolve(call.client, static_cast<int>(call.args[4]));
  if (!file) return Reply::leave_to_kernel();

  const MappingRequest request = {.offset = call.args[5],
                                  .length = round_up(call.args[1], kPageSize),
                                  .writable = (call.args[2] & PROT_WRITE) != 0};
  if (request.length == 0 || request.offset % kPageSize != 0) return Reply::leave_to_kernel();
  if (file->access == Access::write || (request.writable && file->access == Access::read)) {
    return fail(EACCES);
  }
  if (file->object->kind() != Map::kKind) return fail(ENODEV);

  const auto& map = static_cast<const Map&>(*file->object);
  if (map.has_kernel_id() && map.way() == Map::Way::moved) return Reply::leave_to_kernel();
  TRY(check_mapping(map, request));
  if (request.writable) handles.note_writable_mapping(map);
  return Reply::leave_to_kernel();
}

Result<Reply> handle_ftruncate(Handles& handles, Call& call) {
  if (handles.resolve(call.client, static_cast<int>(call.args[0]))) return fail(EINVAL);
  return Reply::leave_to_kernel();
}

}  // namespace xb::broker
