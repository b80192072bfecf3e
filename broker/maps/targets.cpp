#include "broker/maps/targets.hpp"

#include "broker/maps/map.hpp"
#include "broker/network/networks.hpp"
#include "broker/programs/program.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/tenants/tenants.hpp"
#include "runtime/maps/elements.hpp"

namespace xb::broker {
namespace {

constexpr u32 kLongestCpuQueue = 16384;

u32 leading_u32(ByteView bytes) { return runtime::read_unaligned<u32>(bytes.data()); }

// A devmap's or cpumap's value may end with a program's fd, where 0 and below mean none.
i32 program_fd_of(ByteView value) {
  return value.size() > sizeof(u32) ? runtime::read_unaligned<i32>(value.data(), sizeof(u32)) : 0;
}

bool matches_template(const MapDefinition& map, const MapDefinition& pattern) {
  const runtime::MapShape& left = map.shape;
  const runtime::MapShape& right = pattern.shape;
  // The verifier builds the size of these into programs.
  const bool size_counts =
      left.type == BPF_MAP_TYPE_XSKMAP ||
      (left.type == BPF_MAP_TYPE_ARRAY && (left.flags & BPF_F_INNER_MAP) == 0) ||
      left.type == BPF_MAP_TYPE_PERCPU_ARRAY;
  return left.type == right.type && left.key_size == right.key_size &&
         left.value_size == right.value_size && left.flags == right.flags &&
         left.spin_lock_offset == right.spin_lock_offset &&
         left.timer_offset == right.timer_offset &&
         map.why_unsupported.empty() == pattern.why_unsupported.empty() &&
         (!size_counts || left.max_entries == right.max_entries);
}

Result<ElementTarget> inner_map_target(const Request& request, const Map& map, u32 fd) {
  const std::shared_ptr<Map> inner = TRY(request.object<Map>(fd));
  if (!matches_template(inner->definition(), *map.inner())) return fail(EINVAL);
  TRY(request.broker.publisher->publish(*inner));
  return ElementTarget{.object = inner};
}

// A program that we cannot run is of a type that only such programs can call.
Result<> enter_program(const Request& request, Map& map, const Program& program) {
  TRY(map.admit_element(program));
  if (!program.record().why_not_runnable.empty()) return {};
  return request.broker.publisher->publish(program);
}

Result<ElementTarget> tail_call_target(const Request& request, Map& map, u32 fd) {
  const std::shared_ptr<Program> program = TRY(request.object<Program>(fd));
  if (program->type() == BPF_PROG_TYPE_EXT) return fail(EINVAL);
  TRY(enter_program(request, map, *program));
  if (!program->replacements().empty()) return fail(EBUSY);
  return ElementTarget{.object = program};
}

Result<std::shared_ptr<Program>> redirect_program(const Request& request, Map& map,
                                                  ByteView value) {
  if (program_fd_of(value) <= 0) return nullptr;
  const u32 attach_type = is_devmap(map.shape()) ? BPF_XDP_DEVMAP : BPF_XDP_CPUMAP;
  auto program = request.object<Program>(program_fd_of(value));
  if (!program) return fail(is_devmap(map.shape()) ? EINVAL : program.error().code);
  if ((*program)->type() != BPF_PROG_TYPE_XDP ||
      (*program)->expected_attach_type() != attach_type) {
    return fail(EINVAL);
  }
  TRY(enter_program(request, map, **program));
  return program;
}

Result<ElementTarget> device_target(const Request& request, Map& map, ByteView value) {
  const InterfaceRef interface {
    TRY(request.broker.networks->of_client(request.client)), leading_u32(value)
  };
  if (!interface.network->interface(interface.index)) return fail(EINVAL);
  TRY(request.broker.tenants->limit_to_granted(request.call, interface));
  std::shared_ptr<Program> program = TRY(redirect_program(request, map, value));
  return ElementTarget{std::move(program), interface,
                       hold_egress_if_possible(request.broker, interface)};
}

Result<ElementTarget> store_device_by_hash(const Request& request, Map& map, ByteView key,
                                           ByteView value, u64 flags) {
  if (flags > BPF_EXIST || leading_u32(value) == 0) return fail(EINVAL);
  u64 old = 0;
  if (flags == BPF_NOEXIST && runtime::read_element(map.view(), key.data(), &old) == 0) {
    return fail(EEXIST);
  }
  // The kernel ignores BPF_EXIST here.
  return map.references()->store(key, TRY(device_target(request, map, value)), flags & BPF_NOEXIST);
}

// A target of 0 empties the element.
Result<ElementTarget> store_redirect_by_index(const Request& request, Map& map, ByteView key,
                                              ByteView value, u64 flags) {
  if (flags > BPF_EXIST) return fail(EINVAL);
  if (leading_u32(key) >= map.shape().max_entries) return fail(E2BIG);
  if (flags == BPF_NOEXIST) return fail(EEXIST);
  const u32 target = leading_u32(value);
  if (is_devmap(map.shape())) {
    if (target == 0) return program_fd_of(value) > 0 ? fail(EINVAL) : erase_target(map, key);
    return map.references()->store(key, TRY(device_target(request, map, value)), BPF_ANY);
  }
  if (target > kLongestCpuQueue) return fail(EOVERFLOW);
  if (leading_u32(key) >= map.shape().cpus) return fail(ENODEV);
  if (target == 0) return erase_target(map, key);
  ElementTarget cpu{.object = TRY(redirect_program(request, map, value)), .queue_size = target};
  return map.references()->store(key, std::move(cpu), BPF_ANY);
}

}  // namespace

Result<ElementTarget> store_target(const Request& request, Map& map, ByteView key, ByteView value,
                                   u64 flags) {
  const runtime::MapShape& shape = map.shape();
  if (shape.type == BPF_MAP_TYPE_DEVMAP_HASH) {
    return store_device_by_hash(request, map, key, value, flags);
  }
  if (shape.type == BPF_MAP_TYPE_DEVMAP || shape.type == BPF_MAP_TYPE_CPUMAP) {
    return store_redirect_by_index(request, map, key, value, flags);
  }
  if (shape.type != BPF_MAP_TYPE_HASH_OF_MAPS) {
    if (flags != BPF_ANY) return fail(EINVAL);
    if (leading_u32(key) >= shape.max_entries) return fail(E2BIG);
  }
  const u32 fd = leading_u32(value);
  ElementTarget target = TRY(holds_maps(shape) ? inner_map_target(request, map, fd)
                                               : tail_call_target(request, map, fd));
  return map.references()->store(key, std::move(target), flags);
}

Result<ElementTarget> erase_target(Map& map, ByteView key) {
  Result<ElementTarget> old = map.references()->erase(key);
  const u32 type = map.shape().type;
  if (old || (type != BPF_MAP_TYPE_DEVMAP && type != BPF_MAP_TYPE_CPUMAP)) return old;
  if (old.error().code == E2BIG) return fail(EINVAL);
  return ElementTarget{};
}

}  // namespace xb::broker
