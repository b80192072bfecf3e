#include "broker/programs/program.hpp"

#include <bpf/libbpf.h>
#include <fmt/format.h>

#include <algorithm>

namespace xb::broker {

Result<> Program::open() {
  btf_ = registry().find<Btf>(record_.btf_id);
  load_target_ = registry().find<Program>(record_.target_program_id);
  for (const u32 map_id : record_.map_ids) {
    maps_.push_back(registry().find<Map>(map_id));
    if (!maps_.back()) return fail(ENOENT, "program {} has lost map {}", id(), map_id);
  }
  return {};
}

Result<> Program::keep() const {
  ProgramRecord current = record_;
  current.target_program_id = load_target_ ? load_target_->id() : 0;
  current.map_ids.clear();
  for (const auto& map : maps_) current.map_ids.push_back(map->id());
  return vault().keep(current);
}

ProgramKind Program::program_kind() const {
  const bool is_extension = type() == BPF_PROG_TYPE_EXT && !has_kernel_id();
  return {is_extension ? u32{BPF_PROG_TYPE_XDP} : type(), expected_attach_type(), has_frags(),
          is_extension};
}

bool Program::calls_helper(u32 helper_id) const {
  return broker::calls_helper(record_.job.instructions, helper_id);
}

std::vector<std::shared_ptr<Map>> Program::maps() const {
  const std::lock_guard lock(fields_mutex_);
  return maps_;
}

std::vector<std::shared_ptr<Map>> Program::used_maps() const {
  std::vector<std::shared_ptr<Map>> used = maps();
  used.resize(record_.job.maps.size());
  return used;
}

ProgramDescription Program::describe() const {
  ProgramDescription description{
      .type = program_kind().type,
      .expected_attach_type = expected_attach_type(),
      .flags = record_.flags,
      .attach_btf_id = program_kind().is_extension ? 0 : record_.attach_btf_id,
      .name = name(),
      .license = record_.gpl_compatible ? "GPL" : "",
      .instructions = record_.job.instructions,
      .btf = btf_ ? btf_->blob() : nullptr,
      .functions = record_.functions,
      .lines = record_.lines};
  for (const auto& map : used_maps()) description.maps.push_back(map->describe());
  return description;
}

Result<> Program::bind(const std::shared_ptr<Map>& map) {
  const std::lock_guard lock(fields_mutex_);
  if (std::find(maps_.begin(), maps_.end(), map) != maps_.end()) return {};
  maps_.push_back(map);
  Result<> kept = keep();
  if (!kept) maps_.pop_back();
  return kept;
}

std::shared_ptr<Program> Program::load_target() const {
  const std::lock_guard lock(fields_mutex_);
  return load_target_;
}

void Program::release_load_target() {
  const std::lock_guard lock(fields_mutex_);
  // If this is not kept, the next broker only holds the target for longer.
  if (std::exchange(load_target_, nullptr)) keep();
}

Program::Replacements Program::replacements() const {
  const std::lock_guard lock(fields_mutex_);
  return replacements_;
}

Result<> Program::replace_function(u32 function, std::shared_ptr<Program> extension) {
  const std::lock_guard lock(fields_mutex_);
  if (replacements_.contains(function)) return fail(EBUSY);
  replacements_[function] = std::move(extension);
  return {};
}

void Program::restore_function(u32 function) {
  const std::lock_guard lock(fields_mutex_);
  replacements_.erase(function);
}

std::string Program::tag_text() const { return fmt::format("{:02x}", fmt::join(record_.tag, "")); }

std::string Program::fdinfo() const {
  const RunStatistics::Totals totals = run_totals();
  return fmt::format(
      "prog_type:\t{}\nprog_jited:\t1\nprog_tag:\t{}\nmemlock:\t{}\nprog_id:\t{}\n"
      "run_time_ns:\t{}\nrun_cnt:\t{}\nrecursion_misses:\t0\nverified_insns:\t{}\n",
      type(), tag_text(), round_up(contents_of(record_.job.instructions).size(), kPageSize), id(),
      totals.nanoseconds, totals.runs, record_.verified_instructions);
}

std::string program_type_name(u32 type) {
  const char* name = ::libbpf_bpf_prog_type_str(static_cast<bpf_prog_type>(type));
  return name != nullptr ? name : std::to_string(type);
}

}  // namespace xb::broker
