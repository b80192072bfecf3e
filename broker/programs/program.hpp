#pragma once

#include <array>
#include <map>

#include "broker/maps/map.hpp"
#include "broker/programs/run_statistics.hpp"
#include "broker/verify/instructions.hpp"
#include "broker/verify/verifier.hpp"
#include "protocol/compile.hpp"

namespace xb::broker {

// A verified program, as the vault keeps it.
struct ProgramRecord {
  static constexpr RecordType kType{"program", 1};
  u32 id = 0;
  u32 type = 0;
  u32 expected_attach_type = 0;
  u32 flags = 0;
  std::string name;
  std::array<u8, BPF_TAG_SIZE> tag{};
  bool gpl_compatible = false;
  u64 load_time_ns = 0;
  u32 created_by_uid = 0;
  u32 verified_instructions = 0;
  u32 btf_id = 0;
  std::vector<bpf_func_info> functions;
  std::vector<bpf_line_info> lines;
  // For an extension: the program and function that it was loaded for.
  u32 target_program_id = 0;
  u32 attach_btf_id = 0;
  // What the jit compiles, with the contents that the verifier took as constant.
  protocol::CompileJob job;
  // The job's maps, and then those that were bound later.
  std::vector<u32> map_ids;
  // Why we cannot run it; empty if we can.
  std::string why_not_runnable;
  // For one that belongs in the kernel and could not be loaded there: what an attach fails with.
  i32 kernel_errno = 0;
  std::string why_not_in_kernel;
  u32 bound_network = 0;
  u32 bound_ifindex = 0;  // 0 unless it is for one device only.
  XB_WIRE_FIELDS(id, type, expected_attach_type, flags, name, tag, gpl_compatible, load_time_ns,
                 created_by_uid, verified_instructions, btf_id, functions, lines, target_program_id,
                 attach_btf_id, job, map_ids, why_not_runnable, kernel_errno, why_not_in_kernel,
                 bound_network, bound_ifindex)
};

class Program : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::program;

  using Record = ProgramRecord;

  Program(const Identity& identity, Record record, const RunStatistics& statistics)
      : Object(identity), record_(std::move(record)), statistics_(statistics) {}
  Result<> open() override;

  // As it was loaded.
  [[nodiscard]] const ProgramRecord& record() const { return record_; }
  [[nodiscard]] u32 type() const { return record_.type; }
  [[nodiscard]] ProgramKind program_kind() const;
  [[nodiscard]] bool is_for_dataplane() const {
    return !has_kernel_id() && program_kind().type == BPF_PROG_TYPE_XDP;
  }
  [[nodiscard]] bool has_fallen_back() const {
    return has_kernel_id() && type() == BPF_PROG_TYPE_XDP;
  }
  [[nodiscard]] bool is_bound_to_device() const { return record_.bound_ifindex != 0; }
  [[nodiscard]] bool is_runnable() const { return record_.why_not_runnable.empty(); }
  [[nodiscard]] u32 expected_attach_type() const { return record_.expected_attach_type; }
  [[nodiscard]] const std::string& name() const { return record_.name; }
  [[nodiscard]] bool has_frags() const { return (record_.flags & BPF_F_XDP_HAS_FRAGS) != 0; }
  [[nodiscard]] bool calls_helper(u32 helper_id) const;
  [[nodiscard]] const std::shared_ptr<Btf>& btf() const { return btf_; }

  [[nodiscard]] std::vector<std::shared_ptr<Map>> maps() const;
  // Those that its instructions name.
  [[nodiscard]] std::vector<std::shared_ptr<Map>> used_maps() const;
  // For another verdict. An extension is described as the XDP program that it is verified as.
  [[nodiscard]] ProgramDescription describe() const;
  Result<> bind(const std::shared_ptr<Map>& map);

  // The program that an extension was loaded for. It holds that until it is first attached.
  [[nodiscard]] std::shared_ptr<Program> load_target() const;
  void release_load_target();

  // The extensions that run in place of its functions, by each function's first instruction.
  using Replacements = std::map<u32, std::shared_ptr<Program>>;
  [[nodiscard]] Replacements replacements() const;
  // EBUSY if the function is replaced already.
  Result<> replace_function(u32 function, std::shared_ptr<Program> extension);
  void restore_function(u32 function);

  [[nodiscard]] u64 charged_bytes() const override { return encode(record_).bytes.size(); }

  [[nodiscard]] RunStatistics::Totals run_totals() const { return statistics_.totals(id()); }
  [[nodiscard]] std::string tag_text() const;
  [[nodiscard]] std::string fdinfo() const override;

 private:
  Result<> keep() const;

  ProgramRecord record_;
  std::shared_ptr<Btf> btf_;
  const RunStatistics& statistics_;
  // These are under `fields_mutex_`.
  std::vector<std::shared_ptr<Map>> maps_;
  std::shared_ptr<Program> load_target_;
  Replacements replacements_;
};

// Such as "sched_cls".
std::string program_type_name(u32 type);

}  // namespace xb::broker
