#include "broker/calls/call_trace.hpp"

#include <linux/rtnetlink.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "base/files.hpp"
#include "base/linux_bpf.hpp"
#include "broker/map_types/table.hpp"

namespace xb::broker {
namespace {

// A client's text goes to a terminal.
std::string in_quotes(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](u8 c) { return c < ' '; }, '?');
  return '"' + text + '"';
}

std::string name_in(const char (&field)[BPF_OBJ_NAME_LEN]) {
  return in_quotes({field, ::strnlen(field, sizeof(field))});
}

std::string path_at(const Client& client, u64 address) {
  return client.read_string(address, PATH_MAX)
      .map(in_quotes)
      .value_or(fmt::format("{:#x}", address));
}

std::string describe_new_map(const abi::MapCreateAttr& map) {
  const MapType* type = find_map_type(map.map_type);
  return fmt::format("type={}, name={}, key_size={}, value_size={}, max_entries={}, flags={:#x}",
                     type != nullptr ? type->name : std::to_string(map.map_type),
                     name_in(map.map_name), map.key_size, map.value_size, map.max_entries,
                     map.map_flags);
}

// The fields that tell one call of a command from another.
std::string describe_attr(const Client& client, u32 command, const abi::Attr& all) {
  const bpf_attr& attr = all.classic;
  switch (command) {
    case BPF_MAP_CREATE:
      return describe_new_map(all.map_create);
    case BPF_PROG_LOAD:
      return fmt::format("type={}, name={}, insn_cnt={}", program_type_name(attr.prog_type),
                         name_in(attr.prog_name), attr.insn_cnt);
    case BPF_BTF_LOAD:
      return fmt::format("btf_size={}", attr.btf_size);
    case BPF_MAP_LOOKUP_ELEM:
    case BPF_MAP_UPDATE_ELEM:
    case BPF_MAP_DELETE_ELEM:
    case BPF_MAP_GET_NEXT_KEY:
    case BPF_MAP_LOOKUP_AND_DELETE_ELEM:
    case BPF_MAP_FREEZE:
      return fmt::format("map_fd={}", attr.map_fd);
    case BPF_MAP_LOOKUP_BATCH:
    case BPF_MAP_LOOKUP_AND_DELETE_BATCH:
    case BPF_MAP_UPDATE_BATCH:
    case BPF_MAP_DELETE_BATCH:
      return fmt::format("map_fd={}, count={}", attr.batch.map_fd, attr.batch.count);
    case BPF_OBJ_PIN:
      return fmt::format("{}, fd={}", path_at(client, attr.pathname), attr.bpf_fd);
    case BPF_OBJ_GET:
      return path_at(client, attr.pathname);
    case BPF_OBJ_GET_INFO_BY_FD:
      return fmt::format("fd={}", attr.info.bpf_fd);
    case BPF_PROG_GET_FD_BY_ID:
    case BPF_MAP_GET_FD_BY_ID:
    case BPF_BTF_GET_FD_BY_ID:
    case BPF_LINK_GET_FD_BY_ID:
      return fmt::format("id={}", all.by_id.id);
    case BPF_PROG_TEST_RUN:
      return fmt::format("prog_fd={}, data_size_in={}", attr.test.prog_fd, attr.test.data_size_in);
    case BPF_LINK_CREATE:
      return fmt::format("prog_fd={}, target={}, attach_type={}", all.link_create.prog_fd,
                         all.link_create.target, all.link_create.attach_type);
    default:
      return "...";
  }
}

std::string describe_arguments(const Call& call) {
  const Client& client = call.client;
  switch (call.number) {
    case SYS_bpf: {
      abi::Attr attr{};
      const size_t size = std::min<size_t>(static_cast<u32>(call.args[2]), sizeof(attr));
      if (!client.read(call.args[1], writable_bytes_of(attr).first(size))) return "...";
      return describe_attr(client, call.args[0] & ~abi::kCommonAttrs, attr);
    }
    case SYS_socket:
      return "AF_NETLINK, NETLINK_ROUTE";
    case SYS_statfs:
    case SYS_readlink:
    case SYS_open:
    case SYS_fsopen:
      return path_at(client, call.args[0]);
    case SYS_readlinkat:
    case SYS_openat:
    case SYS_mount:
      return path_at(client, call.args[1]);
    default:
      return fmt::format("fd={}", static_cast<int>(call.args[call.number == SYS_mmap ? 4 : 0]));
  }
}

std::string describe_error(const Error& error) {
  const char* name = error.code == abi::kENOTSUPP ? "ENOTSUPP" : ::strerrorname_np(error.code);
  return fmt::format("-1 {} ({})", name != nullptr ? name : std::to_string(error.code),
                     error.text());
}

void write_line(const Call& call, std::string_view name, std::string_view arguments,
                std::string_view result) {
  const std::string line =
      fmt::format("[pid {}] {}({}) = {}\n", call.client.thread(), name, arguments, result);
  (void)write_all(call.options.trace_output->get(), contents_of(line));
}

}  // namespace

void trace_call(const Call& call, std::string_view name, const Result<Reply>& outcome) {
  if (!call.options.trace_output) return;
  if (outcome && outcome->leaves_to_kernel) {
    if (call.number == SYS_bpf)
      write_line(call, name, describe_arguments(call), "? (in the kernel)");
    return;
  }
  write_line(call, name, describe_arguments(call),
             outcome ? std::to_string(outcome->value) : describe_error(outcome.error()));
}

void trace_xdp_request(const Call& call, const NetlinkMessage& request, const Result<>& outcome) {
  if (!call.options.trace_output) return;
  const Attributes xdp = request.attributes<ifinfomsg>().nested(IFLA_XDP);
  write_line(call, "IFLA_XDP",
             fmt::format("ifindex={}, fd={}, flags={:#x}",
                         request.fixed<ifinfomsg>().value_or(ifinfomsg{}).ifi_index,
                         xdp.value<i32>(IFLA_XDP_FD).value_or(-1),
                         xdp.value<u32>(IFLA_XDP_FLAGS).value_or(0)),
             outcome ? "0" : describe_error(outcome.error()));
}

}  // namespace xb::broker
