#include "broker/bpf/submission.hpp"

#include <sodium/crypto_hash_sha256.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "broker/verify/allow_list.hpp"

namespace xb::broker {
namespace {

constexpr size_t kMaxLicenseLength = 127;
// Each twin takes an fd. Older kernels stop at 64 by themselves.
constexpr size_t kMaxMapsOfProgram = 4096;
constexpr long kMaxModules = 256;
constexpr u32 kMaxInfoRecordSize = 252;

// The kernel's tag: a hash of the instructions, less what differs from one load to the next.
std::array<u8, BPF_TAG_SIZE> tag_of(std::vector<bpf_insn> instructions) {
  for (const u32 at : wide_loads(instructions)) {
    if (names_map_by_fd(instructions[at])) instructions[at].imm = instructions[at + 1].imm = 0;
  }
  const ByteView bytes = contents_of(instructions);
  u8 digest[crypto_hash_sha256_BYTES];
  ::crypto_hash_sha256(digest, bytes.data(), bytes.size());
  std::array<u8, BPF_TAG_SIZE> tag{};
  std::memcpy(tag.data(), digest, tag.size());
  return tag;
}

// Function or line info, whose records may be longer than ours if the rest is zero.
template <typename Record>
Result<std::vector<Record>> read_records(Request& request, const char* what, u64 address, u32 count,
                                         u32& record_size) {
  if (count == 0) return {};
  if (record_size < sizeof(Record) || record_size > kMaxInfoRecordSize || record_size % 4 != 0) {
    return fail(EINVAL, "invalid {} rec size {}", what, record_size);
  }
  // Each record is for another instruction.
  if (count > request.attr.prog_load.insn_cnt) return fail(EINVAL, "too many {} records", what);
  const Bytes bytes = TRY(request.client.read_bytes(address, size_t{count} * record_size));
  std::vector<Record> records(count);
  for (size_t index = 0; index < count; ++index) {
    const ByteView record = ByteView(bytes).subspan(index * record_size, record_size);
    if (!is_all_zero(record.subspan(sizeof(Record)))) {
      record_size = sizeof(Record);
      TRY(request.write_back(record_size));
      return fail(E2BIG, "nonzero tailing record in {}", what);
    }
    std::memcpy(&records[index], record.data(), sizeof(Record));
  }
  return records;
}

Result<> read_debug_info(Request& request, Submission& submission) {
  abi::ProgLoadAttr& attr = request.attr.prog_load;
  if (attr.func_info_cnt == 0 && attr.line_info_cnt == 0) return {};
  ProgramDescription& program = submission.description;
  submission.btf = TRY(request.object<Btf>(attr.prog_btf_fd));
  program.btf = submission.btf->blob();
  program.functions = TRY(read_records<bpf_func_info>(request, "func info", attr.func_info,
                                                      attr.func_info_cnt, attr.func_info_rec_size));
  program.lines = TRY(read_records<bpf_line_info>(request, "line_info", attr.line_info,
                                                  attr.line_info_cnt, attr.line_info_rec_size));
  return {};
}

// Numbers the maps that a program uses, in the order of their first use.
class MapNumbering {
 public:
  MapNumbering(const Request& request, std::vector<std::shared_ptr<Map>>& maps)
      : request_(request), maps_(maps) {}

  Result<u32> index_of_fd(u32 fd) {
    if (const auto known = indexes_.find(fd); known != indexes_.end()) return known->second;
    const auto map = request_.object<Map>(fd);
    if (!map) {
      return fail(map.error().code, "fd {} is not pointing to valid bpf_map", static_cast<i32>(fd));
    }
    const u32 index = std::find(maps_.begin(), maps_.end(), *map) - maps_.begin();
    if (index == kMaxMapsOfProgram) {
      return fail(E2BIG, "The total number of maps per program has reached the limit of {}", index);
    }
    if (index == maps_.size()) maps_.push_back(*map);
    return indexes_[fd] = index;
  }

  Result<u32> fd_in_array(u32 position) const {
    const u64 array = request_.attr.prog_load.fd_array;
    if (array == 0) return fail(EPROTO, "fd_idx without fd_array is invalid");
    return request_.client.read_value<u32>(array + u64{position} * sizeof(u32));
  }

 private:
  const Request& request_;
  std::vector<std::shared_ptr<Map>>& maps_;
  std::map<u32, u32> indexes_;
};

// Afterwards no number in the instructions is an fd, which the kernel would look up among ours.
Result<> resolve_fds(const Request& request, Submission& submission) {
  MapNumbering numbering(request, submission.maps);
  for (u32 position = 0; position < request.attr.prog_load.fd_array_cnt; ++position) {
    const u32 fd = TRY(numbering.fd_in_array(position));
    if (!request.object<Btf>(fd)) TRY(numbering.index_of_fd(fd));
  }
  std::vector<bpf_insn>& instructions = submission.description.instructions;
  for (const u32 at : wide_loads(instructions)) {
    bpf_insn& load = instructions[at];
    const bpf_insn& upper = instructions[at + 1];
    if (upper.code != 0 || upper.dst_reg != 0 || upper.src_reg != 0 || upper.off != 0) {
      return fail(EINVAL, "invalid bpf_ld_imm64 insn");
    }
    const bool has_offset =
        load.src_reg == BPF_PSEUDO_MAP_VALUE || load.src_reg == BPF_PSEUDO_MAP_IDX_VALUE;
    if ((names_map_by_fd(load) || names_map_by_index(load)) && !has_offset && upper.imm != 0) {
      return fail(EINVAL, "unrecognized bpf_ld_imm64 insn");
    }
    if (load.src_reg == BPF_PSEUDO_BTF_ID && upper.imm != 0) {
      return fail(EINVAL, "invalid module BTF object FD specified.");
    }
    if (names_map_by_index(load)) {
      load.imm = static_cast<i32>(TRY(numbering.index_of_fd(TRY(numbering.fd_in_array(load.imm)))));
    } else if (names_map_by_fd(load)) {
      load.src_reg =
          load.src_reg == BPF_PSEUDO_MAP_FD ? BPF_PSEUDO_MAP_IDX : BPF_PSEUDO_MAP_IDX_VALUE;
      load.imm = static_cast<i32>(TRY(numbering.index_of_fd(load.imm)));
    }
  }
  for (const auto& map : submission.maps) submission.description.maps.push_back(map->describe());
  return {};
}

// A kfunc's call names its module's BTF by a position in the array of fds.
Result<> copy_module_btfs(const Request& request, const MapNumbering& numbering,
                          ProgramDescription& program) {
  for (const bpf_insn& call : program.instructions) {
    if (!is_call(call, BPF_PSEUDO_KFUNC_CALL) || call.off <= 0) continue;
    std::vector<SharedFd>& btfs = program.module_btfs;
    btfs.resize(std::max<size_t>(btfs.size(), call.off + 1));
    if (btfs[call.off]) continue;
    if (std::count_if(btfs.begin(), btfs.end(),
                      [](const SharedFd& btf) { return btf != nullptr; }) == kMaxModules)
      return fail(E2BIG, "too many different module BTFs");
    const u32 fd = TRY(numbering.fd_in_array(call.off));
    btfs[call.off] = share(TRY(request.client.copy_fd(static_cast<int>(fd))));
  }
  return {};
}

}  // namespace

Result<Submission> read_submission(Request& request) {
  const abi::ProgLoadAttr& attr = request.attr.prog_load;
  Submission submission;
  ProgramDescription& program = submission.description;
  program.type = attr.prog_type;
  program.expected_attach_type = attr.expected_attach_type;
  program.flags = attr.prog_flags;
  program.kernel_version = attr.kern_version;
  program.attach_btf_id = attr.attach_btf_id;
  program.instructions.resize(attr.insn_cnt);
  TRY(request.client.read(attr.insns, writable_contents_of(program.instructions)));
  program.license = TRY(request.client.read_string(attr.license, kMaxLicenseLength));
  program.name = TRY(object_name(attr.prog_name));
  submission.tag = tag_of(program.instructions);
  TRY(read_debug_info(request, submission));
  if (program.type == BPF_PROG_TYPE_XDP || program.type == BPF_PROG_TYPE_EXT)
    hide_symbols(program.instructions, [](u32 /*btf_id*/, bool in_module) { return in_module; });
  TRY(resolve_fds(request, submission));
  TRY(copy_module_btfs(request, MapNumbering(request, submission.maps), program));
  return submission;
}

}  // namespace xb::broker
