#include "broker/publish/publisher.hpp"

#include "base/log.hpp"
#include "broker/maps/map.hpp"
#include "broker/network/networks.hpp"
#include "broker/objects/registry.hpp"
#include "broker/programs/program.hpp"
#include "broker/publish/code_source.hpp"
#include "broker/publish/dataplane_link.hpp"
#include "broker/source_ir/source_ir.hpp"
#include "broker/store/store.hpp"
#include "broker/supervisor/vault.hpp"

namespace xb::broker {
namespace {

std::string published_prefix(ObjectKind kind) { return "published-" + record_prefix(kind); }

std::string published_key(ObjectKind kind, u32 id) {
  return published_prefix(kind) + std::to_string(id);
}

protocol::LoadMap load_request(const Map& map) {
  return {map.id(), map.shape(), map.view().seed, map.memory()};
}

Result<protocol::CompileJob> job_for(const Program& program,
                                     const Program::Replacements& replacements) {
  const ProgramRecord& record = program.record();
  if (!record.why_not_runnable.empty()) {
    return fail(EOPNOTSUPP, "cannot run program '{}': {}", record.name, record.why_not_runnable);
  }
  protocol::CompileJob job = record.job;
  for (const auto& [function, extension] : replacements) job.replaced_functions.push_back(function);
  return job;
}

}  // namespace

Publisher::Publisher(Broker& broker)
    : broker_(broker), code_source_(std::make_unique<CodeSource>(broker)) {}

Publisher::~Publisher() = default;

Result<> Publisher::restore() {
  Vault& vault = *broker_.vault;
  const Registry& registry = *broker_.registry;
  const std::lock_guard lock(mutex_);
  for (const u32 id : TRY(vault.take_inherited<u32>(published_prefix(Map::kKind)))) {
    if (const auto map = registry.find<Map>(id)) {
      maps_.emplace(id, load_request(*map));
    } else {
      vault.forget(published_key(Map::kKind, id));
    }
  }
  for (Code& code : TRY(vault.take_inherited<Code>(published_prefix(Program::kKind)))) {
    const u32 id = code.load.id;
    if (!registry.find<Program>(id)) {
      vault.forget(published_key(Program::kKind, id));
      continue;
    }
    PublishedProgram& published = programs_[id];
    for (const u32 extension : code.load.extension_ids) {
      published.extensions.push_back(registry.find<Program>(extension));
    }
    published.code = std::move(code);
  }
  return {};
}

void Publisher::resync() {
  const std::lock_guard sending(sending_);
  const auto send = [&](const protocol::ObjectRequest& request) {
    const auto sent = broker_.dataplane->call(request);
    if (!sent && sent.error().code != EPIPE) log::error("dataplane: {}", sent.error().text());
  };
  protocol::KeepOnly kept;
  for (const auto& [id, load] : maps_) {
    send(load);
    kept.map_ids.push_back(id);
  }
  // Extensions have none of their own, and must be there before the code that calls them.
  for (const bool extended : {false, true}) {
    for (const auto& [id, program] : programs_) {
      if (program.extensions.empty() == extended) continue;
      send(program.code.load);
      kept.program_ids.push_back(id);
    }
  }
  send(kept);
}

// A dataplane that is restarting gets it from resync().
Result<> Publisher::deliver(const protocol::ObjectRequest& request) {
  auto answer = broker_.dataplane->call(request);
  if (answer || !broker_.dataplane->is_ready()) return {};
  return fail(std::move(answer.error()));
}

Result<> Publisher::publish(const Map& map) {
  if (is_published(map)) return {};
  {
    const std::lock_guard sending(sending_);
    if (is_published(map)) return {};
    TRY(deliver(load_request(map)));
    TRY(broker_.vault->keep(published_key(Map::kKind, map.id()), map.id()));
    const std::lock_guard lock(mutex_);
    maps_.emplace(map.id(), load_request(map));
  }
  return broker_.dataplane->wait_until_ready();
}

Result<> Publisher::publish(const Program& program) {
  if (is_published(program)) return {};
  const std::lock_guard building(program.build_mutex());
  return is_published(program) ? Result<>() : build(program);
}

Result<> Publisher::refresh(const Program& program) {
  const std::lock_guard building(program.build_mutex());
  return is_published(program) ? build(program) : Result<>();
}

Result<protocol::Listing> Publisher::list(const Program& program) {
  protocol::CompileJob job = TRY(job_for(program, program.replacements()));
  if (!is_compiled_from_source_ir(program)) job.source.reset();
  return code_source_->list(job);
}

bool Publisher::is_compiled_from_source_ir(const Program& program) const {
  const std::lock_guard lock(mutex_);
  const auto published = programs_.find(program.id());
  if (published != programs_.end()) return published->second.code.from_source_ir;
  return program.record().job.source.has_value();
}

Result<> Publisher::store_ahead(const Program& program) {
  if (!broker_.store->signs() || !program.record().why_not_runnable.empty()) return {};
  protocol::CompileJob job = program.record().job;
  // A host that reads the store may or may not trust the source IR, and may always fall back.
  if (job.source) (void)code_source_->object_for(program, job);
  job.source.reset();
  TRY(code_source_->object_for(program, job));
  return {};
}

Result<> Publisher::compile(const Program& program, protocol::CompileJob job, Code& code) {
  if (job.source) {
    // Clang has optimised across the functions that extensions replace.
    Result<SharedFd> object = job.replaced_functions.empty()
                                  ? code_source_->object_for(program, job)
                                  : fail(EOPNOTSUPP, "an extension replaces a part of it");
    code.from_source_ir = object.has_value();
    if (object) {
      code.load.object = std::move(*object);
      return {};
    }
    log_bytecode_fallback(program.name(), object.error().text());
    job.source.reset();
  }
  code.load.object = TRY(code_source_->object_for(program, job));
  return {};
}

Result<> Publisher::build(const Program& program) {
  const Program::Replacements replacements = program.replacements();
  const protocol::CompileJob job = TRY(job_for(program, replacements));
  PublishedProgram built;
  Code& code = built.code;
  code.load = {.id = program.id(), .name = program.name()};
  code.replaced_functions = job.replaced_functions;
  for (const auto& [function, extension] : replacements) {
    TRY(publish(*extension));
    code.load.extension_ids.push_back(extension->id());
    built.extensions.push_back(extension);
  }
  {
    const std::lock_guard lock(mutex_);
    const auto current = programs_.find(program.id());
    if (current != programs_.end() && current->second.extensions == built.extensions &&
        current->second.code.replaced_functions == code.replaced_functions) {
      return {};
    }
  }

  const auto maps = program.maps();
  for (size_t index = 0; index < job.maps.size(); ++index) {
    TRY(publish(*maps[index]));
    code.load.map_ids.push_back(maps[index]->id());
  }
  if (program.calls_helper(BPF_FUNC_fib_lookup) || program.calls_helper(BPF_FUNC_check_mtu)) {
    TRY(broker_.networks->start_mirroring());
  }
  TRY(compile(program, job, code));
  {
    const std::lock_guard sending(sending_);
    TRY(deliver(code.load));
    TRY(broker_.vault->keep(published_key(Program::kKind, program.id()), code));
    const std::lock_guard lock(mutex_);
    programs_[program.id()] = std::move(built);
  }
  return broker_.dataplane->wait_until_ready();
}

bool Publisher::is_published(const Object& object) const {
  const std::lock_guard lock(mutex_);
  if (object.kind() == Map::kKind) return maps_.contains(object.id());
  return object.kind() == Program::kKind && programs_.contains(object.id());
}

void Publisher::withdraw(ObjectKind kind, u32 id) {
  if (kind != Map::kKind && kind != Program::kKind) return;
  const std::lock_guard sending(sending_);
  {
    const std::lock_guard lock(mutex_);
    if ((kind == Map::kKind ? maps_.erase(id) : programs_.erase(id)) == 0) return;
  }
  broker_.vault->forget(published_key(kind, id));
  const auto dropped =
      kind == Map::kKind ? deliver(protocol::DropMap{id}) : deliver(protocol::DropProgram{id});
  if (!dropped) log::error("dataplane: {}", dropped.error().text());
}

}  // namespace xb::broker
