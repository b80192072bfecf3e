#include "broker/maps/elements.hpp"

#include <sys/socket.h>

#include "broker/maps/targets.hpp"
#include "broker/publish/dataplane_link.hpp"
#include "broker/publish/publisher.hpp"
#include "broker/streams/streams.hpp"
#include "runtime/maps/bloom.hpp"
#include "runtime/maps/elements.hpp"
#include "runtime/maps/hash.hpp"
#include "runtime/maps/queue.hpp"

namespace xb::broker {
namespace {

using runtime::Slice;
using runtime::Structure;

constexpr u64 kCpuFlags = abi::kElementCpu | abi::kElementAllCpus;

Result<> from_runtime(int returned) {
  if (returned != 0) return fail(-returned);
  return {};
}

u32 index_in(const u8* bytes) { return runtime::read_unaligned<u32>(bytes); }

Result<> refuse_socket(const Client& client, const Map& map, u32 index, int fd, u64 flags) {
  if (flags > BPF_EXIST) return fail(EINVAL);
  if (index >= map.shape().max_entries) return fail(E2BIG);
  const Fd socket = TRY(client.copy_fd(fd));
  int family = 0;
  socklen_t size = sizeof(family);
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_DOMAIN, &family, &size) != 0) return fail(errno);
  if (family != AF_XDP) return fail(EOPNOTSUPP);
  return fail(EOPNOTSUPP,
              "cannot put a socket in XSKMAP '{}': frames reach programs in user space, from where "
              "the kernel's AF_XDP sockets cannot receive them",
              map.name());
}

}  // namespace

Elements::Elements(const Request& request, std::shared_ptr<Map> map)
    : request_(request), map_(std::move(map)), structure_(structure_of(map_->shape())) {
  const runtime::MapShape& shape = map_->shape();
  slice_.kind = is_per_cpu(shape) ? Slice::each : Slice::one;
  value_size_ = is_per_cpu(shape) ? value_stride(shape) * shape.cpus : shape.value_size;
}

Result<Elements> Elements::open(const Request& request, u32 fd, Access needed) {
  Elements elements(request, TRY(request.object<Map>(fd, needed)));
  Map& map = *elements.map_;
  if (needed != Access::read) elements.writing_ = TRY(map.begin_writing());
  if (const std::string& why = map.definition().why_unsupported; !why.empty()) {
    return fail(EOPNOTSUPP, "map '{}' has no elements under the broker: {}", map.name(), why);
  }
  return elements;
}

Elements::~Elements() {
  if (map_ && updates_ > 0) map_->count_updates(updates_);
  if (displaced_.empty() || !request_.broker.publisher->is_published(*map_)) return;
  request_.call.let_others_run();
  // Without a dataplane, no program runs.
  (void)request_.broker.dataplane->call(protocol::ObjectRequest(protocol::Synchronize{}));
}

Result<> Elements::set_flags(u64 flags, u32 allowed) {
  const runtime::MapShape& shape = map_->shape();
  const u32 cpu = flags >> 32;
  const u64 cpu_flags = flags & kCpuFlags;
  if ((static_cast<u32>(flags) & ~allowed) != 0) return fail(EINVAL);
  if ((flags & BPF_F_LOCK) != 0 && shape.spin_lock_offset == runtime::kNoField) return fail(EINVAL);
  if (cpu != 0 && (flags & abi::kElementCpu) == 0) return fail(EINVAL);
  flags_ = static_cast<u32>(flags) & ~kCpuFlags;
  if (cpu_flags == 0) return {};
  if (!is_per_cpu(shape) || cpu_flags == kCpuFlags) return fail(EINVAL);
  if (cpu >= shape.cpus) return fail(ERANGE);
  slice_ = {cpu_flags == abi::kElementCpu ? Slice::one : Slice::all, cpu};
  value_size_ = shape.value_size;
  return {};
}

u32 Elements::caller_cpu() {
  if (!caller_cpu_) caller_cpu_ = is_lru(map_->shape()) ? request_.client.cpu() : 0;
  return *caller_cpu_;
}

Result<> Elements::displace(Result<ElementTarget> old) {
  if (!old) return fail(std::move(old.error()));
  if (old->object || old->egress) displaced_.push_back(std::move(*old));
  return {};
}

Result<> Elements::lookup(const u8* key, u8* value) const {
  const runtime::Map& view = map_->view();
  if (view.shape.type == BPF_MAP_TYPE_XSKMAP) return fail(EOPNOTSUPP);
  switch (structure_) {
    case Structure::queue:
      return from_runtime(runtime::queue::xb_queue_get(&view, value, false));
    case Structure::bloom:
      return from_runtime(runtime::bloom::peek(view, value));
    case Structure::stream:
      return fail(abi::kENOTSUPP);
    default:
      return from_runtime(runtime::read_element(view, key, value, slice_, flags_));
  }
}

Result<> Elements::update_stream(const u8* key, const u8* value) {
  if (map_->shape().type == BPF_MAP_TYPE_RINGBUF) return fail(abi::kENOTSUPP);
  if (flags_ != BPF_ANY) return fail(EINVAL);
  if (index_in(key) >= map_->shape().max_entries) return fail(E2BIG);
  return request_.broker.streams->set_perf_event(*map_, index_in(key), request_.client,
                                                 static_cast<int>(index_in(value)));
}

Result<> Elements::update(const u8* key, const u8* value) {
  const runtime::Map& view = map_->view();
  if (map_->references() != nullptr) {
    request_.call.let_others_run();
    return displace(store_target(request_, *map_, {key, key_size()}, {value, value_size_}, flags_));
  }
  if (view.shape.type == BPF_MAP_TYPE_XSKMAP) {
    return refuse_socket(request_.client, *map_, index_in(key), static_cast<int>(index_in(value)),
                         flags_);
  }
  switch (structure_) {
    case Structure::queue:
      return from_runtime(runtime::queue::xb_queue_push(&view, value, flags_));
    case Structure::bloom:
      return from_runtime(runtime::bloom::push(view, value, flags_));
    case Structure::stream:
      return update_stream(key, value);
    default:
      ++updates_;
      return from_runtime(runtime::write_element(view, {key, value, flags_, caller_cpu(), slice_}));
  }
}

Result<> Elements::erase(const u8* key) {
  const runtime::MapShape& shape = map_->shape();
  if (map_->references() != nullptr) return displace(erase_target(*map_, {key, key_size()}));
  switch (shape.type) {
    case BPF_MAP_TYPE_XSKMAP:
      return from_runtime(index_in(key) < shape.max_entries ? 0 : -EINVAL);
    case BPF_MAP_TYPE_BLOOM_FILTER:
      return fail(EOPNOTSUPP);
    case BPF_MAP_TYPE_RINGBUF:
      return fail(abi::kENOTSUPP);
    case BPF_MAP_TYPE_PERF_EVENT_ARRAY:
      if (index_in(key) >= shape.max_entries) return fail(E2BIG);
      return request_.broker.streams->clear_perf_event(*map_, index_in(key));
    default:
      return from_runtime(runtime::erase_element(map_->view(), key));
  }
}

Result<> Elements::take(const u8* key, u8* value) {
  const runtime::Map& view = map_->view();
  if (structure_ == Structure::queue) {
    return from_runtime(runtime::queue::xb_queue_get(&view, value, true));
  }
  if (structure_ != Structure::hash || map_->references() != nullptr) return fail(abi::kENOTSUPP);
  return from_runtime(runtime::hash::take(view, key, slice_, value, flags_));
}

Result<> Elements::next_key(const u8* key, u8* next) const {
  runtime::Map view = map_->view();
  if (view.shape.type == BPF_MAP_TYPE_BLOOM_FILTER) return fail(EOPNOTSUPP);
  if (view.shape.type == BPF_MAP_TYPE_RINGBUF) return fail(abi::kENOTSUPP);
  // Its keys are an array's, which need no memory.
  if (view.shape.type == BPF_MAP_TYPE_PERF_EVENT_ARRAY) view.shape.type = BPF_MAP_TYPE_ARRAY;
  return from_runtime(runtime::next_key(view, key, next));
}

}  // namespace xb::broker
