#include <linux/capability.h>

#include <cstring>

#include "broker/commands/groups.hpp"

namespace xb::broker {
namespace {

// `count` comes in as the caller's room, in records, and goes out as how many there are.
template <typename Record>
Result<> copy_out(const Client& client, std::span<const Record> records, u64 address, u32& count) {
  const size_t room = std::exchange(count, records.size());
  return client.write(address, contents_of(records.first(std::min(room, records.size()))));
}

// A caller that wants records must expect ours.
Result<> agree_on_record_size(u32 count, u32& size, u32 ours) {
  if ((count != 0 || size != 0) && size != ours) return fail(EINVAL);
  size = ours;
  return {};
}

// As loaded, in the form of the kernel's dumps: maps by id, and a call's distance in its offset.
std::vector<bpf_insn> instructions_for_dump(const ProgramRecord& record) {
  std::vector<bpf_insn> instructions = record.job.instructions;
  name_maps_by_number(instructions, record.map_ids);
  for (bpf_insn& instruction : instructions) {
    if (is_call(instruction, BPF_PSEUDO_CALL)) instruction.off = static_cast<i16>(instruction.imm);
  }
  return instructions;
}

Result<> add_code_info(const Request& request, const Program& program, bpf_prog_info& info) {
  const Client& client = request.client;
  const ProgramRecord& record = program.record();
  const std::vector<bpf_insn> instructions =
      info.xlated_prog_len != 0 ? instructions_for_dump(record) : record.job.instructions;
  TRY(copy_out(client, contents_of(instructions), info.xlated_prog_insns, info.xlated_prog_len));
  TRY(copy_out(client, std::span(record.functions), info.func_info, info.nr_func_info));
  TRY(copy_out(client, std::span(record.lines), info.line_info, info.nr_line_info));
  TRY(copy_out(client, std::span(&record.tag, 1), info.prog_tags, info.nr_prog_tags));
  // Tools take a length of 0 for an interpreted program, and ours may not be compiled yet. The null
  // pointer is how the kernel says that it will not show the code.
  info.jited_prog_len = info.xlated_prog_len;
  info.jited_prog_insns = 0;
  info.attach_btf_id = record.attach_btf_id;
  if (const auto target = program.load_target()) info.attach_btf_obj_id = target->record().btf_id;
  return {};
}

}  // namespace

Result<Reply> bind_map(Request& request) {
  const auto& attr = request.attr.classic.prog_bind_map;
  if (attr.flags != 0) return fail(EINVAL);
  const auto program = TRY(request.object<Program>(attr.prog_fd));
  TRY(program->bind(TRY(request.object<Map>(attr.map_fd))));
  return Reply::success();
}

Result<Reply> get_program_info(Request& request, const Program& program) {
  const ProgramRecord& record = program.record();
  bpf_prog_info info{};
  TRY(read_info(request, writable_bytes_of(info)));

  info.type = record.type;
  info.id = record.id;
  info.load_time = record.load_time_ns;
  info.created_by_uid = record.created_by_uid;
  info.gpl_compatible = record.gpl_compatible ? 1 : 0;
  info.verified_insns = record.verified_instructions;
  info.btf_id = record.btf_id;
  std::memcpy(info.tag, record.tag.data(), sizeof(info.tag));
  std::strncpy(info.name, record.name.c_str(), sizeof(info.name));
  const RunStatistics::Totals totals = program.run_totals();
  info.run_cnt = totals.runs;
  info.run_time_ns = totals.nanoseconds;
  info.recursion_misses = 0;

  std::vector<u32> map_ids;
  for (const auto& map : program.maps()) map_ids.push_back(map->id());
  TRY(copy_out<u32>(request.client, map_ids, info.map_ids, info.nr_map_ids));

  TRY(agree_on_record_size(info.nr_func_info, info.func_info_rec_size, sizeof(bpf_func_info)));
  TRY(agree_on_record_size(info.nr_line_info, info.line_info_rec_size, sizeof(bpf_line_info)));
  TRY(agree_on_record_size(info.nr_jited_line_info, info.jited_line_info_rec_size, sizeof(u64)));
  info.jited_prog_len = info.nr_jited_ksyms = info.nr_jited_func_lens = info.nr_jited_line_info = 0;
  if (request.require(CAP_BPF)) {
    TRY(add_code_info(request, program, info));
  } else {
    info.xlated_prog_len = info.nr_func_info = info.nr_line_info = 0;
  }
  return write_info(request, bytes_of(info));
}

Result<Reply> ProgramCommands::enable_statistics(Request& request) const {
  TRY(request.require(CAP_SYS_ADMIN));
  if (request.attr.classic.enable_stats.type != BPF_STATS_RUN_TIME) return fail(EINVAL);
  return request.hand_out_new(TRY(registry.create<RunStatistics::Handle>({}, statistics)),
                              Access::read);
}

}  // namespace xb::broker
