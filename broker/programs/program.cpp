#include "broker/programs/program.hpp"

#include <bpf/libbpf.h>
#include <fmt/format.h>

#include <algorithm>

#include "broker/handles/handles.hpp"
#include "broker/maps/map.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/btf.hpp"
#include "broker/programs/run_statistics.hpp"
#include "broker/supervisor/vault.hpp"
#include "broker/verify/instructions.hpp"

namespace xb::broker {
namespace {

std::shared_ptr<Program> adopt(Broker& broker, std::unique_ptr<Program> unlisted) {
  std::shared_ptr<Program> program = broker.registry->adopt(std::move(unlisted));
  broker.handles->timer_callbacks().hold(program);
  return program;
}

}  // namespace

Program::Program(Broker& broker, ObjectId id, ProgramRecord record)
    : Object(broker, std::move(id)), record_(std::move(record)) {
  record_.id = this->id();
}

Result<std::shared_ptr<Program>> Program::create(Broker& broker, ProgramRecord record) {
  auto program =
      std::make_unique<Program>(broker, TRY(broker.registry->new_id(kKind)), std::move(record));
  TRY(program->hold_references());
  TRY(program->keep());
  broker.statistics->reset(program->id());
  return adopt(broker, std::move(program));
}

Result<std::vector<std::shared_ptr<Program>>> Program::restore_all(Broker& broker) {
  auto records = TRY(broker.vault->take_inherited<ProgramRecord>(record_prefix(kKind)));
  // An extension refers to its target.
  std::stable_partition(records.begin(), records.end(),
                        [](const ProgramRecord& record) { return record.target_program_id == 0; });
  std::vector<std::shared_ptr<Program>> programs;
  for (ProgramRecord& record : records) {
    ObjectId id = broker.registry->inherited_id(kKind, record.id);
    auto program = std::make_unique<Program>(broker, std::move(id), std::move(record));
    TRY(program->hold_references());
    programs.push_back(adopt(broker, std::move(program)));
  }
  return programs;
}

Result<> Program::hold_references() {
  const Registry& registry = *broker_.registry;
  btf_ = registry.find<Btf>(record_.btf_id);
  load_target_ = registry.find<Program>(record_.target_program_id);
  for (const u32 map_id : record_.map_ids) {
    maps_.push_back(registry.find<Map>(map_id));
    if (!maps_.back()) return fail(ENOENT, "program {} has lost map {}", id(), map_id);
  }
  return {};
}

Result<> Program::keep() const {
  ProgramRecord current = record_;
  current.target_program_id = load_target_ ? load_target_->id() : 0;
  current.map_ids.clear();
  for (const auto& map : maps_) current.map_ids.push_back(map->id());
  return broker_.vault->keep(record_key(), current);
}

bool Program::calls_helper(u32 helper_id) const {
  return broker::calls_helper(record_.job.instructions, helper_id);
}

std::vector<std::shared_ptr<Map>> Program::maps() const {
  const std::lock_guard lock(mutex_);
  return maps_;
}

Result<> Program::bind(const std::shared_ptr<Map>& map) {
  const std::lock_guard lock(mutex_);
  if (std::find(maps_.begin(), maps_.end(), map) != maps_.end()) return {};
  maps_.push_back(map);
  Result<> kept = keep();
  if (!kept) maps_.pop_back();
  return kept;
}

std::shared_ptr<Program> Program::load_target() const {
  const std::lock_guard lock(mutex_);
  return load_target_;
}

void Program::release_load_target() {
  const std::lock_guard lock(mutex_);
  // If this is not kept, the next broker only holds the target for longer.
  if (std::exchange(load_target_, nullptr)) keep();
}

Program::Replacements Program::replacements() const {
  const std::lock_guard lock(mutex_);
  return replacements_;
}

Result<> Program::replace_function(u32 function, std::shared_ptr<Program> extension) {
  const std::lock_guard lock(mutex_);
  if (replacements_.contains(function)) return fail(EBUSY);
  replacements_[function] = std::move(extension);
  return {};
}

void Program::restore_function(u32 function) {
  const std::lock_guard lock(mutex_);
  replacements_.erase(function);
}

std::string Program::tag_text() const { return fmt::format("{:02x}", fmt::join(record_.tag, "")); }

std::string Program::fdinfo() const {
  const RunStatistics::Totals totals = broker_.statistics->totals(id());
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
