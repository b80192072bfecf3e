#include "broker/commands/table.hpp"

namespace xb::broker {
namespace {

#define NAMED(command) command, #command
#define UP_TO(field) (offsetof(abi::Attr, field) + sizeof(abi::Attr{}.field))

constexpr bool kRepeatable = true;
constexpr bool kOnce = false;

constexpr size_t kElementAttr = UP_TO(classic.flags);
constexpr size_t kBatchAttr = UP_TO(classic.batch.flags);
constexpr size_t kNextIdAttr = UP_TO(by_id.next_id);
constexpr size_t kWholeAttr = sizeof(abi::Attr);

constexpr const char* kByTheKernel = "the kernel's own, with the caller's rights";

template <typename Group, typename... Arguments>
const Group& group_of(Result<Reply> (Group::* /*handler*/)(Request&, Arguments...) const,
                      const CommandGroups& groups) {
  return std::get<Group>(groups);
}

// Gives a function and a group's member the same form.
template <auto kHandler, auto... kArguments>
Result<Reply> by(const CommandGroups& groups, Request& request) {
  if constexpr (std::is_member_function_pointer_v<decltype(kHandler)>) {
    return (group_of(kHandler, groups).*kHandler)(request, kArguments...);
  } else {
    return kHandler(request, kArguments...);
  }
}

// In the order of their numbers.
constexpr Command kCommands[] = {
    {NAMED(BPF_MAP_CREATE), by<&MapCommands::create>, UP_TO(map_create.excl_prog_hash_size),
     kRepeatable},
    {NAMED(BPF_MAP_LOOKUP_ELEM), by<&ElementCommands::lookup>, kElementAttr, kRepeatable},
    {NAMED(BPF_MAP_UPDATE_ELEM), by<&ElementCommands::update>, kElementAttr, kOnce},
    {NAMED(BPF_MAP_DELETE_ELEM), by<&ElementCommands::erase>, UP_TO(classic.key), kOnce},
    {NAMED(BPF_MAP_GET_NEXT_KEY), by<&ElementCommands::next_key>, UP_TO(classic.next_key),
     kRepeatable},
    {NAMED(BPF_PROG_LOAD), by<&ProgramCommands::load>, kWholeAttr, kRepeatable, Support::partial,
     "no offload, signatures, or CO-RE relocations left to the kernel (light "
     "skeletons)"},
    {NAMED(BPF_OBJ_PIN), by<&ObjectCommands::pin>, UP_TO(object_path.path_fd), kOnce},
    {NAMED(BPF_OBJ_GET), by<get_pinned_object>, UP_TO(object_path.path_fd), kRepeatable},
    {NAMED(BPF_PROG_ATTACH), by<&KernelCommands::attach_or_detach>, sizeof(abi::ProgAttachAttr),
     kRepeatable, Support::full, kByTheKernel},
    {NAMED(BPF_PROG_DETACH), by<&KernelCommands::attach_or_detach>, sizeof(abi::ProgAttachAttr),
     kRepeatable, Support::full, kByTheKernel},
    {NAMED(BPF_PROG_TEST_RUN), by<&KernelCommands::test_run>, UP_TO(classic.test.batch_size), kOnce,
     Support::partial, "no live frames"},
    {NAMED(BPF_PROG_GET_NEXT_ID), by<&ObjectCommands::next_id, ObjectKind::program>, kNextIdAttr,
     kRepeatable},
    {NAMED(BPF_MAP_GET_NEXT_ID), by<&ObjectCommands::next_id, ObjectKind::map>, kNextIdAttr,
     kRepeatable},
    {NAMED(BPF_PROG_GET_FD_BY_ID), by<&ObjectCommands::open_by_id, ObjectKind::program>,
     UP_TO(by_id.id), kRepeatable},
    {NAMED(BPF_MAP_GET_FD_BY_ID), by<&ObjectCommands::open_by_id, ObjectKind::map>,
     UP_TO(by_id.open_flags), kRepeatable},
    {NAMED(BPF_OBJ_GET_INFO_BY_FD), by<get_object_info>, UP_TO(classic.info.info), kRepeatable,
     Support::partial, "a program's translated instructions are those loaded; it has no JIT image"},
    {NAMED(BPF_PROG_QUERY), by<&KernelCommands::query>, sizeof(abi::ProgQueryAttr), kRepeatable,
     Support::full, kByTheKernel},
    {NAMED(BPF_RAW_TRACEPOINT_OPEN), by<&LinkCommands::open_raw_tracepoint>,
     sizeof(abi::RawTracepointAttr), kOnce},
    {NAMED(BPF_BTF_LOAD), by<&ProgramCommands::load_btf>, sizeof(abi::BtfLoadAttr), kRepeatable},
    {NAMED(BPF_BTF_GET_FD_BY_ID), by<&ObjectCommands::open_by_id, ObjectKind::btf>,
     sizeof(abi::ByIdAttr), kRepeatable},
    {NAMED(BPF_TASK_FD_QUERY), by<&KernelCommands::pass>, UP_TO(classic.task_fd_query.probe_addr),
     kRepeatable, Support::full, kByTheKernel},
    {NAMED(BPF_MAP_LOOKUP_AND_DELETE_ELEM), by<&ElementCommands::take>, kElementAttr, kOnce},
    {NAMED(BPF_MAP_FREEZE), by<freeze_map>, UP_TO(classic.map_fd), kOnce},
    {NAMED(BPF_BTF_GET_NEXT_ID), by<&ObjectCommands::next_id, ObjectKind::btf>, kNextIdAttr,
     kRepeatable},
    {NAMED(BPF_MAP_LOOKUP_BATCH), by<&ElementCommands::lookup_batch>, kBatchAttr, kOnce},
    {NAMED(BPF_MAP_LOOKUP_AND_DELETE_BATCH), by<&ElementCommands::take_batch>, kBatchAttr, kOnce},
    {NAMED(BPF_MAP_UPDATE_BATCH), by<&ElementCommands::update_batch>, kBatchAttr, kOnce},
    {NAMED(BPF_MAP_DELETE_BATCH), by<&ElementCommands::erase_batch>, kBatchAttr, kOnce},
    {NAMED(BPF_LINK_CREATE), by<&LinkCommands::create>, sizeof(abi::LinkCreateAttr), kOnce,
     Support::partial,
     "an XDP function can be extended only if it takes the context alone; no iterators over maps, "
     "and no struct_ops"},
    {NAMED(BPF_LINK_UPDATE), by<&LinkCommands::update>, UP_TO(classic.link_update.old_prog_fd),
     kOnce},
    {NAMED(BPF_LINK_GET_FD_BY_ID), by<&ObjectCommands::open_by_id, ObjectKind::link>,
     UP_TO(by_id.id), kRepeatable},
    {NAMED(BPF_LINK_GET_NEXT_ID), by<&ObjectCommands::next_id, ObjectKind::link>, kNextIdAttr,
     kRepeatable},
    {NAMED(BPF_ENABLE_STATS), by<&ProgramCommands::enable_statistics>,
     UP_TO(classic.enable_stats.type), kRepeatable},
    {NAMED(BPF_ITER_CREATE), by<&KernelCommands::pass>, UP_TO(classic.iter_create.flags),
     kRepeatable, Support::full, kByTheKernel},
    {NAMED(BPF_LINK_DETACH), by<detach_link>, UP_TO(classic.link_detach.link_fd), kRepeatable},
    {NAMED(BPF_PROG_BIND_MAP), by<bind_map>, UP_TO(classic.prog_bind_map.flags), kRepeatable},
    {abi::kTokenCreate, "BPF_TOKEN_CREATE", nullptr, kWholeAttr, kRepeatable, Support::none,
     "the broker's bpffs delegates nothing"},
    {abi::kProgStreamReadByFd, "BPF_PROG_STREAM_READ_BY_FD", nullptr, kWholeAttr, kRepeatable,
     Support::none, "programs have no output streams; use trace_printk"},
    {abi::kProgAssocStructOps, "BPF_PROG_ASSOC_STRUCT_OPS", nullptr, kWholeAttr, kRepeatable,
     Support::none, "struct_ops are kernel hooks"},
    {abi::kProgStreamOpen, "BPF_PROG_STREAM_OPEN", nullptr, kWholeAttr, kRepeatable, Support::none,
     "programs have no output streams; use trace_printk"},
};

#undef NAMED
#undef UP_TO

constexpr bool is_indexed_by_number() {
  for (u32 index = 0; index < std::size(kCommands); ++index) {
    if (kCommands[index].number != index) return false;
  }
  return true;
}
static_assert(is_indexed_by_number());

// The fd of the object that a command works on, for those that can work on one of the kernel's.
std::optional<u32> subject_of(u32 command, const bpf_attr& attr) {
  switch (command) {
    case BPF_MAP_LOOKUP_ELEM:
    case BPF_MAP_UPDATE_ELEM:
    case BPF_MAP_DELETE_ELEM:
    case BPF_MAP_GET_NEXT_KEY:
    case BPF_MAP_LOOKUP_AND_DELETE_ELEM:
    case BPF_MAP_FREEZE:
      return attr.map_fd;
    case BPF_MAP_LOOKUP_BATCH:
    case BPF_MAP_LOOKUP_AND_DELETE_BATCH:
    case BPF_MAP_UPDATE_BATCH:
    case BPF_MAP_DELETE_BATCH:
      return attr.batch.map_fd;
    case BPF_OBJ_GET_INFO_BY_FD:
      return attr.info.bpf_fd;
    case BPF_PROG_TEST_RUN:
      return attr.test.prog_fd;
    case BPF_LINK_DETACH:
      return attr.link_detach.link_fd;
    case BPF_PROG_BIND_MAP:
      return attr.prog_bind_map.prog_fd;
    default:
      return std::nullopt;
  }
}

}  // namespace

std::span<const Command> commands() { return kCommands; }

const Command* find_command(u64 argument) {
  const u32 number = static_cast<u32>(argument) & ~abi::kCommonAttrs;
  return number < std::size(kCommands) ? &kCommands[number] : nullptr;
}

Result<Reply> handle_bpf(const CommandGroups& groups, Request request) {
  const Call& call = request.call;
  if (!call.options.profile_allows_bpf && !request.tenants.has_grant(call))
    return fail(EPERM, "the container's seccomp profile denies bpf(), and it has no grant");
  const ByteSpan attr = writable_bytes_of(request.attr);
  TRY(read_extensible(call.client, call.args[1], request.attr_size(), attr));

  const Command* command = find_command(call.args[0]);
  if (command == nullptr || !is_all_zero(attr.subspan(command->attr_size))) return fail(EINVAL);
  if (command->handler == nullptr) return fail(EOPNOTSUPP, "not supported: {}", command->note);
  Result<Reply> outcome = command->handler(groups, request);
  if (outcome) return outcome;
  const std::optional<u32> subject = subject_of(command->number, request.attr.classic);
  if (!subject) return outcome;
  return std::get<KernelCommands>(groups).reconsider(request, *subject, std::move(outcome.error()));
}

}  // namespace xb::broker
