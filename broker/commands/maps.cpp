// The commands on a map as a whole.

#include <linux/capability.h>
#include <sodium/crypto_hash_sha256.h>

#include "base/files.hpp"
#include "broker/commands/groups.hpp"
#include "broker/map_types/table.hpp"
#include "broker/maps/btf_fields.hpp"
#include "runtime/maps/array.hpp"

namespace xb::broker {
namespace {

// Creating a large map allocates its memory.
constexpr u64 kSlowMapSize = 16U << 20;

bool is_online_node(u32 node) {
  return node == 0 ||
         ::access(fmt::format("/sys/devices/system/node/node{}", node).c_str(), F_OK) == 0;
}

// Validates BPF_MAP_CREATE in the kernel's order, so that of several faults the same one shows.
class Creation {
 public:
  Creation(const MapCommands& maps, Request& request)
      : maps_(maps), request_(request), attr_(request.attr.map_create) {}

  Result<Reply> run() {
    const Access access = TRY(check_attributes());
    TRY(check_shape_and_privilege());
    if (type_->holds_maps()) TRY(take_template());
    definition_.name = TRY(object_name(attr_.map_name));
    TRY(take_btf());
    TRY(refuse_what_we_lack());
    const auto map = TRY(belongs_in_kernel() ? create_in_kernel() : create_own());
    Reply reply = TRY(request_.hand_out_new(map, access));
    // Only now is it known to be within the caller's quota.
    if (runtime::memory_size(shape()) >= kSlowMapSize) request_.call.let_others_run();
    TRY(map->storage().preallocate());
    return reply;
  }

 private:
  runtime::MapShape& shape() { return definition_.shape; }

  Result<Access> check_attributes() {
    type_ = find_map_type(attr_.map_type);
    if (type_ == nullptr) return fail(EINVAL);
    const bool has_types = attr_.btf_key_type_id != 0 || attr_.btf_value_type_id != 0;
    if (attr_.btf_vmlinux_value_type_id != 0 ? !type_->is_of_kernel_type || has_types
                                             : has_types && attr_.btf_value_type_id == 0) {
      return fail(EINVAL);
    }

    if (attr_.map_extra != 0 && type_->is_supported() && !type_->takes_extra) return fail(EINVAL);
    // Node -1 is the same as naming none.
    if ((attr_.map_flags & BPF_F_NUMA_NODE) != 0 && attr_.numa_node != ~0U &&
        !is_online_node(attr_.numa_node)) {
      return fail(EINVAL);
    }
    shape() = {.type = attr_.map_type,
               .key_size = attr_.key_size,
               .value_size = attr_.value_size,
               .max_entries = attr_.max_entries,
               .flags = attr_.map_flags & ~abi::kFlagTokenFd,
               .cpus = possible_cpus(),
               .extra = attr_.map_extra};
    return access_from_flags(attr_.map_flags);
  }

  Result<> check_shape_and_privilege() {
    if (type_->guards_zero_seed && has_flag(shape(), BPF_F_ZERO_SEED))
      TRY(request_.require(CAP_SYS_ADMIN));
    const MapTypeRow::Check first = type_->is_checked_late ? type_->check_first : type_->check;
    if (first != nullptr) TRY(first(shape()));
    if ((attr_.map_flags & abi::kFlagTokenFd) != 0)
      return request_.refuse_token(attr_.map_token_fd);
    TRY(request_.require_bpf_enabled());
    if (type_->capability != MapType::kAnyone) TRY(request_.require(type_->capability));
    if (type_->is_checked_late) TRY(type_->check(shape()));

    shape().flags &= ~(BPF_F_RDONLY | BPF_F_WRONLY);  // They belong to the fd.
    if (is_lru(shape()) && (shape().flags & BPF_F_NO_COMMON_LRU) != 0) {
      shape().max_entries = round_up(shape().max_entries, shape().cpus);
    }
    if (!type_->is_supported()) {
      definition_.why_unsupported =
          fmt::format("its type, {}, is not supported ({})", type_->name, type_->note);
    }
    return {};
  }

  Result<> take_template() {
    template_ = TRY(request_.object<Map>(attr_.inner_map_fd));
    if (template_->inner()) return fail(EINVAL);
    if (!template_->type().can_be_inner) return fail(abi::kENOTSUPP);
    inner_ = template_->definition();
    return {};
  }

  Result<> take_btf() {
    const u32 key_id = attr_.btf_key_type_id;
    const u32 value_id = attr_.btf_value_type_id;
    definition_.btf_vmlinux_value_type_id = attr_.btf_vmlinux_value_type_id;
    if (value_id == 0 && attr_.btf_vmlinux_value_type_id == 0) return {};
    btf_ = TRY(request_.object<Btf>(attr_.btf_fd));
    definition_.btf_id = btf_->id();
    definition_.btf_key_type_id = key_id;
    definition_.btf_value_type_id = value_id;
    if (!type_->is_supported()) return {};
    if (btf_->types() == nullptr)
      return fail(EINVAL, "cannot read the BTF of map '{}'", definition_.name);

    const SpecialFields fields = TRY(inspect_btf(btf_->types(), *type_, shape(), key_id, value_id));
    if (fields.any()) TRY(request_.require(CAP_BPF));
    TRY(check_special_fields(fields, *type_, shape().flags));
    shape().spin_lock_offset = fields.spin_lock_offset;
    shape().timer_offset = fields.timer_offset;
    if (!fields.foreign.empty()) {
      definition_.why_unsupported = fmt::format("its values hold a {}", fields.foreign);
    }
    return check_key_btf(btf_->types(), *type_, shape(), key_id, value_id);
  }

  Result<> refuse_what_we_lack() const {
    const std::string& name = definition_.name;
    if (attr_.map_ifindex != 0) return fail(EINVAL, "cannot offload map '{}' to a device", name);
    if (attr_.excl_prog_hash == 0)
      return attr_.excl_prog_hash_size != 0 ? fail(EINVAL) : Result<>();
    return fail(EINVAL, "cannot reserve map '{}' for one program: not supported", name);
  }

  // A client maps an array before any program names it, so that must be the kernel's from the
  // start.
  [[nodiscard]] bool belongs_in_kernel() const {
    const bool is_for_kernel = definition_.why_unsupported.empty()
                                   ? has_flag(definition_.shape, BPF_F_MMAPABLE) &&
                                         can_have_one_memory(*type_, definition_.shape)
                                   : !type_->is_of_kernel_type;
    const auto credentials = request_.client.credentials();
    return is_for_kernel && credentials && (*credentials)->bpf_capable(CAP_BPF) &&
           maps_.gateway.check_caller(request_.call);
  }

  Result<std::shared_ptr<Map>> create_in_kernel() const {
    const u64 capabilities = TRY(request_.client.credentials())->capabilities();
    const bool is_array = definition_.why_unsupported.empty();
    if (is_array) TRY(MapStorage::check_room(definition_.name, definition_.shape));
    const MapStorage::Memory memory = is_array ? MapStorage::Memory{} : TRY(allocate());
    if (!is_array || runtime::memory_size(definition_.shape) >= kSlowMapSize)
      request_.call.let_others_run();
    std::shared_ptr<Map> map;
    TRY(maps_.loader.create_map(
        describe(), capabilities, [&](u32 id, const SharedFd& file) -> Result<> {
          const Map::Half half{file, id, is_array ? Map::Way::one_memory : Map::Way::moved};
          map = TRY(maps_.registry.create<Map>(
              {.id = id, .definition = definition_, .memory = memory, .half = half},
              find_map_type));
          return {};
        }));
    return map;
  }

  Result<std::shared_ptr<Map>> create_own() const {
    if (!definition_.why_unsupported.empty()) {
      request_.call.let_others_run();
      TRY(maps_.verifier.check_map(describe(), TRY(request_.capabilities())));
    }
    const auto memory = TRY(allocate());
    return maps_.registry.create<Map>({0, definition_, inner_, memory}, find_map_type);
  }

  [[nodiscard]] Result<MapStorage::Memory> allocate() const {
    return MapStorage::allocate(maps_.vault, definition_.name, definition_.shape,
                                type_->always_grows);
  }
  [[nodiscard]] MapDescription describe() const {
    return describe_definition(definition_, *type_, btf_.get());
  }

  const MapCommands& maps_;
  Request& request_;
  const abi::MapCreateAttr& attr_;
  const MapTypeRow* type_ = nullptr;
  MapDefinition definition_;
  std::optional<MapDefinition> inner_;
  // These hold the BTF that the definitions name.
  std::shared_ptr<Btf> btf_;
  std::shared_ptr<Map> template_;
};

// Signed loaders ask for the hash of their frozen data.
Result<> write_contents_hash(const Request& request, const Map& map, const abi::MapInfo& asked) {
  if (asked.hash == 0) return asked.hash_size != 0 ? fail(EINVAL) : Result<>();
  if (!map.type().is_one_block || asked.hash_size != crypto_hash_sha256_BYTES) {
    return fail(EINVAL);
  }
  if (!map.is_frozen()) return fail(EPERM);
  u8 hash[crypto_hash_sha256_BYTES];
  crypto_hash_sha256(hash, map.view().memory, runtime::array::size(map.shape()));
  return request.client.write(asked.hash, hash);
}

}  // namespace

Result<Reply> MapCommands::create(Request& request) const { return Creation(*this, request).run(); }

Result<Reply> freeze_map(Request& request) {
  const u32 fd = request.attr.classic.map_fd;
  if (TRY(request.object<Map>(fd))->has_special_fields()) return fail(abi::kENOTSUPP);
  const std::shared_ptr<Map> map = TRY(request.object<Map>(fd, Access::write));
  TRY(map->freeze([&] { return request.handles.has_writable_mapping(*map); }));
  return Reply::success();
}

Result<Reply> get_map_info(Request& request, const Map& map) {
  abi::MapInfo asked{};
  TRY(read_info(request, writable_bytes_of(asked)));
  TRY(write_contents_hash(request, map, asked));

  const MapDefinition& definition = map.definition();
  abi::MapInfo info;
  std::memset(&info, 0, sizeof(info));  // Its padding too.
  info.hash = asked.hash;
  info.hash_size = asked.hash_size;
  info.classic.type = definition.shape.type;
  info.classic.id = map.id();
  info.classic.key_size = definition.shape.key_size;
  info.classic.value_size = definition.shape.value_size;
  info.classic.max_entries = definition.shape.max_entries;
  info.classic.map_flags = map.reported_flags();
  info.classic.map_extra = definition.shape.extra;
  info.classic.btf_id = definition.btf_id;
  info.classic.btf_key_type_id = definition.btf_key_type_id;
  info.classic.btf_value_type_id = definition.btf_value_type_id;
  info.classic.btf_vmlinux_value_type_id = definition.btf_vmlinux_value_type_id;
  definition.name.copy(info.classic.name, sizeof(info.classic.name) - 1);
  return write_info(request, bytes_of(info));
}

}  // namespace xb::broker
