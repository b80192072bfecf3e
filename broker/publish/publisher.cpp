#include "broker/publish/publisher.hpp"

#include <set>
#include <thread>

#include "base/log.hpp"
#include "base/shared_memory.hpp"
#include "broker/publish/cookie_program.hpp"

namespace xb::broker {
namespace {

// An object whose loading kills every dataplane must not be sent for ever.
constexpr int kMostDataplanesPerChange = 8;
// A target often goes soon after its extensions, and is then not worth compiling.
constexpr std::chrono::milliseconds kRefitDelay{200};
constexpr std::chrono::seconds kRefusalPause{5};

protocol::LoadMap load_request_of(const Map& map) {
  const Map::Half half = map.half();
  if (half.way == Map::Way::one_memory) return {map.id(), map.shape(), 0, nullptr, half.file};
  const bool is_fed = half.way == Map::Way::one_reader && map.type().is_ring_buffer();
  return {map.id(), map.shape(), map.view().seed, map.memory(), is_fed ? half.file : nullptr};
}

}  // namespace

Result<> Publisher::restore() {
  TRY(vault_.restore<MapRecord>([&](MapRecord record) -> Result<> {
    const auto map = registry_.find<Map>(record.id);
    if (!map) return fail(ESTALE);
    enter(map->key(), {load_request_of(*map)});
    return {};
  }));
  TRY(vault_.restore<CodeRecord>([&](CodeRecord code) -> Result<> {
    if (!registry_.find<Program>(code.id)) return fail(ESTALE);
    const ObjectKey key(Program::kKind, code.id);
    enter(key, {.code = std::move(code)});
    return {};
  }));
  // Only now is it known which extensions have code.
  for (const auto& program : registry_.all<Program>()) {
    const auto found = find(program->key());
    if (!found) continue;
    enter(program->key(), {load_request(*program, found->code), found->code});
    if (!suits(found->code, *program)) unsettled_.insert(program->key());
  }
  return {};
}

void Publisher::resync() {
  const std::lock_guard sending(sending_);
  protocol::KeepOnly kept;
  for (const auto& [key, published] : published_) {
    resend(key, published);
    (key.first == Map::kKind ? kept.map_ids : kept.program_ids).push_back(key.second);
  }
  (void)dataplane_.call(kept);  // It refuses none.
}

Result<> Publisher::publish(const Map& map) {
  if (is_live(map)) return {};
  return when_ready([&]() -> Result<> {
    const protocol::LoadMap load = load_request_of(map);
    TRY(dataplane_.call(load));
    TRY(vault_.keep(MapRecord{map.id()}));
    enter(map.key(), {load});
    return {};
  });
}

Result<> Publisher::publish_again(const Map& map) {
  const std::lock_guard sending(sending_);
  if (!is_published(map)) return {};
  resend(map.key(), {load_request_of(map)});
  const std::optional<Error> refusal = refusal_of(map);
  return refusal ? fail(*refusal) : Result<>();
}

Result<> Publisher::publish(const Program& program) {
  if (!is_live(program)) return bring_up_to_date(program);
  for (const auto& [function, extension] : program.replacements()) TRY(publish(*extension));
  return {};
}

Result<> Publisher::add_extensions(const Program& target) {
  // Whoever is publishing it now has either finished, or will see the link.
  std::unique_lock sending(sending_);
  if (!is_published(target)) return {};
  sending.unlock();
  return bring_up_to_date(target);
}

void Publisher::drop_extensions(const Program& target) {
  const std::lock_guard sending(sending_);
  if (const auto found = find(target.key()))
    resend(target.key(), {load_request(target, found->code), found->code});
}

void Publisher::withdraw(const Object& object) {
  if (!is_published(object)) return;
  const std::lock_guard sending(sending_);
  {
    const std::lock_guard lock(mutex_);
    published_.erase(object.key());
  }
  const bool is_map = object.kind() == Map::kKind;
  vault_.forget(is_map ? MapRecord::kType : CodeRecord::kType, object.id());
  // A dataplane that misses this drops it in its next resync.
  (void)(is_map ? dataplane_.call(protocol::DropMap{object.id()})
                : dataplane_.call(protocol::DropProgram{object.id()}));
}

bool Publisher::converge() {
  std::unique_lock lock(mutex_);
  const std::set<ObjectKey> keys = std::exchange(unsettled_, {});
  lock.unlock();
  bool is_refused = false;
  for (const ObjectKey& key : keys) {
    if (const Result<> fitted = key.first == Program::kKind ? fit_to_links(key.second) : Result<>();
        !fitted) {
      log::info("program {} keeps its code: {}", key.second, fitted.error().text());
    }
    const std::lock_guard sending(sending_);
    if (const auto found = find(key); found && found->refusal) {
      resend(key, *found);
      is_refused = is_refused || find(key)->refusal;
    }
  }
  return is_refused;
}

void Publisher::converge_forever() {
  for (;;) {
    {
      std::unique_lock lock(mutex_);
      became_unsettled_.wait(lock, [&] { return !unsettled_.empty(); });
    }
    std::this_thread::sleep_for(kRefitDelay);
    if (converge()) std::this_thread::sleep_for(kRefusalPause);
  }
}

// Without a dataplane, no program runs.
void Publisher::wait_for_running_programs() { (void)dataplane_.call(protocol::Synchronize{}); }

bool Publisher::is_published(const Object& object) const {
  const std::lock_guard lock(mutex_);
  return published_.contains(object.key());
}

std::optional<Error> Publisher::refusal_of(const Object& object) const {
  return find(object.key()).value_or(Published{}).refusal;
}

bool Publisher::is_compiled_from_source_ir(const Program& program) const {
  const auto found = find(program.key());
  return found ? found->code.from_source_ir : program.record().job.source.has_value();
}

Result<protocol::CompileJob> Publisher::job_for(const Program& program) {
  if (!program.is_runnable()) {
    return fail(EOPNOTSUPP, "cannot run program '{}': {}", program.name(),
                program.record().why_not_runnable);
  }
  protocol::CompileJob job = program.record().job;
  for (const auto& replacement : program.replacements())
    job.replaced_functions.push_back(replacement.first);
  return job;
}

std::optional<Publisher::Published> Publisher::find(ObjectKey key) const {
  const std::lock_guard lock(mutex_);
  const auto found = published_.find(key);
  return found != published_.end() ? std::optional(found->second) : std::nullopt;
}

bool Publisher::is_live(const Object& object) const {
  const std::lock_guard lock(mutex_);
  const auto found = published_.find(object.key());
  return found != published_.end() && !found->second.refusal;
}

// Whether the code can call every extension that is linked.
bool Publisher::suits(const CodeRecord& code, const Program& program) const {
  const Program::Replacements linked = program.replacements();
  return code.object && std::all_of(linked.begin(), linked.end(), [&](const auto& replacement) {
           const auto& functions = code.replaceable;
           return is_published(*replacement.second) &&
                  std::binary_search(functions.begin(), functions.end(), replacement.first);
         });
}

protocol::LoadProgram Publisher::load_request(const Program& program,
                                              const CodeRecord& code) const {
  protocol::LoadProgram load{program.id(), program.name(), code.object, program.record().map_ids};
  load.cookie_program = code.cookie_program;
  load.map_ids.resize(program.record().job.maps.size());
  Program::Replacements linked = program.replacements();
  for (const u32 function : code.replaceable) {
    const std::shared_ptr<Program>& extension = linked[function];
    load.extension_ids.push_back(extension && is_published(*extension) ? extension->id() : 0);
  }
  return load;
}

// Compiles with no lock held, so it starts again if another link has come meanwhile.
Result<> Publisher::bring_up_to_date(const Program& program) {
  const auto turn = updating_.take(program.id());
  for (;;) {
    protocol::CompileJob job = TRY(job_for(program));
    for (const auto& [function, extension] : program.replacements()) TRY(publish(*extension));
    for (const auto& map : program.used_maps()) TRY(publish(*map));
    if (program.calls_helper(BPF_FUNC_fib_lookup) || program.calls_helper(BPF_FUNC_check_mtu)) {
      TRY(mirrors_.turn_on());
    }
    CodeRecord code = find(program.key()).value_or(Published{}).code;
    if (!suits(code, program))
      code = TRY(compile(program.id(), {std::move(job), tenants_.owner_of(program)}));
    if (TRY(install(program, code))) return {};
  }
}

// A function that may be replaced is neither inlined nor folded, which costs time for each frame.
Result<> Publisher::fit_to_links(u32 program_id) {
  auto program = registry_.find<Program>(program_id);
  const auto found = find({Program::kKind, program_id});
  if (!program || !found) return {};
  if (!suits(found->code, *program)) return bring_up_to_date(*program);
  CodeOrder order{TRY(job_for(*program)), tenants_.owner_of(*program)};
  if (order.job.replaced_functions.size() >= found->code.replaceable.size()) return {};
  program.reset();  // It must be free to go meanwhile.
  const CodeRecord code = TRY(compile(program_id, std::move(order)));
  program = registry_.find<Program>(program_id);
  if (program) TRY(install(*program, code));
  return {};
}

Result<Publisher::CodeRecord> Publisher::compile(u32 program_id, CodeOrder order) {
  CodeRecord record{.id = program_id, .replaceable = order.job.replaced_functions};
  record.cookie_program = TRY(cookie_program_for(order.job.instructions));
  const NativeCode code = TRY(code_source_.code_for(std::move(order)));
  record.object = share(TRY(create_sealed_file("xdp-broker-object", code.object)));
  record.from_source_ir = code.from_source_ir;
  return record;
}

// False if the code no longer suits the program. On failure the dataplane keeps what it had.
Result<bool> Publisher::install(const Program& program, const CodeRecord& code) {
  bool is_suitable = false;
  TRY(when_ready([&]() -> Result<> {
    is_suitable = suits(code, program);
    if (!is_suitable) return {};
    const protocol::LoadProgram load = load_request(program, code);
    TRY(dataplane_.call(load));
    return vault_.keep(code).map([&] { enter(program.key(), {load, code}); });
  }));
  return is_suitable;
}

// Only a dataplane that has had its resync can really refuse, so a change waits for such a one.
Result<> Publisher::when_ready(const std::function<Result<>()>& change) {
  for (int tried = 1;; ++tried) {
    TRY(dataplane_.wait_until_ready());
    const std::lock_guard sending(sending_);
    Result<> changed = change();
    if (changed || dataplane_.is_ready() || tried == kMostDataplanesPerChange) return changed;
  }
}

void Publisher::enter(ObjectKey key, Published published) {
  const auto* program = std::get_if<protocol::LoadProgram>(&published.load);
  const bool looks_in_vain = program != nullptr && std::count(program->extension_ids.begin(),
                                                              program->extension_ids.end(), 0) > 0;
  const std::lock_guard lock(mutex_);
  if (published.refusal || looks_in_vain) unsettled_.insert(key);
  became_unsettled_.notify_one();
  published_[key] = std::move(published);
}

// For what must hold whether or not the dataplane agrees. One that has died gets it by resync().
void Publisher::resend(ObjectKey key, Published published) {
  const Result<Done> sent = dataplane_.call(published.load);
  const bool was_refused = std::exchange(published.refusal, std::nullopt).has_value();
  if (!sent && sent.error().code != EPIPE) published.refusal = sent.error();
  if (published.refusal && !was_refused) {
    log::error("the dataplane refuses {} {}: {}", key.first == Map::kKind ? "map" : "program",
               key.second, published.refusal->text());
  }
  enter(key, std::move(published));
}

}  // namespace xb::broker
