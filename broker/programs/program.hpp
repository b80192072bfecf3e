#pragma once

#include <array>
#include <map>
#include <mutex>

#include "broker/objects/object.hpp"
#include "protocol/compile.hpp"

namespace xb::broker {

class Btf;
class Map;

// A verified program, as the vault keeps it.
struct ProgramRecord {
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
  XB_WIRE_FIELDS(id, type, expected_attach_type, flags, name, tag, gpl_compatible, load_time_ns,
                 created_by_uid, verified_instructions, btf_id, functions, lines, target_program_id,
                 attach_btf_id, job, map_ids, why_not_runnable)
};

class Program : public Object {
 public:
  static constexpr ObjectKind kKind = ObjectKind::program;

  static Result<std::shared_ptr<Program>> create(Broker& broker, ProgramRecord record);
  static Result<std::vector<std::shared_ptr<Program>>> restore_all(Broker& broker);

  Program(Broker& broker, ObjectId id, ProgramRecord record);

  // As it was loaded.
  [[nodiscard]] const ProgramRecord& record() const { return record_; }
  [[nodiscard]] u32 type() const { return record_.type; }
  // The type that it runs as: that of an extension is XDP.
  [[nodiscard]] u32 resolved_type() const {
    return type() == BPF_PROG_TYPE_EXT ? u32{BPF_PROG_TYPE_XDP} : type();
  }
  [[nodiscard]] u32 expected_attach_type() const { return record_.expected_attach_type; }
  [[nodiscard]] const std::string& name() const { return record_.name; }
  [[nodiscard]] bool has_frags() const { return (record_.flags & BPF_F_XDP_HAS_FRAGS) != 0; }
  [[nodiscard]] bool calls_helper(u32 helper_id) const;
  [[nodiscard]] const std::shared_ptr<Btf>& btf() const { return btf_; }

  [[nodiscard]] std::vector<std::shared_ptr<Map>> maps() const;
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

  // The publisher's, so that a program is compiled once at a time.
  [[nodiscard]] std::mutex& build_mutex() const { return build_mutex_; }

  [[nodiscard]] std::string tag_text() const;
  [[nodiscard]] std::string fdinfo() const override;

 private:
  Result<> hold_references();
  Result<> keep() const;

  ProgramRecord record_;
  std::shared_ptr<Btf> btf_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Map>> maps_;
  std::shared_ptr<Program> load_target_;
  Replacements replacements_;
  mutable std::mutex build_mutex_;
};

// Such as "sched_cls".
std::string program_type_name(u32 type);

}  // namespace xb::broker
