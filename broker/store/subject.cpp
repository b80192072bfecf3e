#include "broker/store/subject.hpp"

#include <linux/capability.h>
#include <sodium/crypto_generichash.h>

#include <algorithm>
#include <functional>

#include "broker/verify/instructions.hpp"
#include "protocol/native_object.hpp"

namespace xb::broker {
namespace {

// BLAKE2b over numbers of 64 bits and byte strings with their lengths, so no two inputs run
// together.
class SubjectHash {
 public:
  explicit SubjectHash(std::string_view domain) {
    ::crypto_generichash_init(&state_, nullptr, 0, sizeof(Subject));
    bytes(contents_of(domain));
  }

  void numbers(std::initializer_list<u64> values) {
    for (const u64 value : values) raw(bytes_of(value));
  }

  void bytes(ByteView value) {
    numbers({value.size()});
    raw(value);
  }

  void optional_bytes(const Bytes* value) {
    numbers({value != nullptr ? 1U : 0U});
    if (value != nullptr) bytes(*value);
  }

  // Without the number of CPUs, which no verdict on a map rests on.
  void shape(const runtime::MapShape& shape) {
    numbers({shape.type, shape.key_size, shape.value_size, shape.max_entries, shape.flags,
             shape.extra, static_cast<u64>(shape.spin_lock_offset),
             static_cast<u64>(shape.timer_offset)});
  }

  void map(const MapDescription& map) {
    shape(map.shape);
    optional_bytes(map.btf.get());
    numbers({map.btf_key_type_id, map.btf_value_type_id, map.inner ? 1U : 0U});
    optional_bytes(map.constant_contents.get());
    if (map.inner) this->map(*map.inner);
  }

  void instructions(std::vector<bpf_insn> all, const std::function<std::string(u32)>& name_of) {
    std::string names;
    for (bpf_insn& instruction : all) {
      if (!names_kernel_symbol(instruction) || instruction.imm == 0) continue;
      const std::string name = name_of(instruction.imm);
      names += name + '\0';
      if (!name.empty()) instruction.imm = -1;
    }
    bytes(contents_of(all));
    bytes(contents_of(names));
  }

  Subject finish() {
    Subject subject{};
    ::crypto_generichash_final(&state_, subject.data(), subject.size());
    return subject;
  }

 private:
  void raw(ByteView value) { ::crypto_generichash_update(&state_, value.data(), value.size()); }

  crypto_generichash_state state_{};
};

u64 heeded_by_verifier(u64 capabilities) {
  constexpr u64 kHeeded = u64{1} << CAP_BPF | u64{1} << CAP_PERFMON | u64{1} << CAP_NET_ADMIN;
  return (capabilities >> CAP_SYS_ADMIN & 1) != 0 ? kHeeded : capabilities & kHeeded;
}

}  // namespace

Subject subject_of_btf(ByteView blob) {
  SubjectHash hash("btf 1");
  hash.bytes(blob);
  return hash.finish();
}

Subject subject_of_program(const ProgramDescription& program, Verifier& symbols, u64 capabilities) {
  SubjectHash hash("program 1");
  hash.numbers({program.type, program.expected_attach_type, program.flags, program.attach_btf_id,
                heeded_by_verifier(capabilities), program.maps.size()});
  hash.bytes(contents_of(program.license));
  hash.instructions(program.instructions, [&](u32 id) { return symbols.kernel_symbol_name(id); });
  for (const MapDescription& map : program.maps) hash.map(map);
  hash.optional_bytes(program.btf.get());
  hash.bytes(contents_of(program.functions));
  hash.bytes(contents_of(program.lines));
  return hash.finish();
}

Subject subject_for_cpus(const Subject& program, u32 cpus) {
  SubjectHash hash("cpus 1");
  hash.bytes(program);
  hash.numbers({cpus});
  return hash.finish();
}

Subject subject_of_reach(const Subject& program, std::span<const u32> sites) {
  SubjectHash hash("reach 1");
  hash.bytes(program);
  hash.bytes(contents_of(sites));
  return hash.finish();
}

Subject subject_of_code(const protocol::CompileJob& job, Tuning tuning) {
  SubjectHash hash("code 1");
  hash.bytes(contents_of(protocol::kNativeInterface));
  hash.numbers({static_cast<u64>(tuning), static_cast<u64>(job.context), job.maps.size()});
  hash.instructions(job.instructions, [&](u32 id) {
    const auto found =
        std::find_if(job.kfuncs.begin(), job.kfuncs.end(),
                     [&](const protocol::Kfunc& kfunc) { return kfunc.btf_id == id; });
    return found != job.kfuncs.end() ? found->name : "not implemented";
  });
  for (const protocol::CompiledMap& map : job.maps) {
    hash.shape(map.shape);
    hash.numbers({map.shape.cpus, map.inner ? 1U : 0U});
    if (map.inner) hash.shape(*map.inner);
    hash.optional_bytes(map.constant_contents ? &*map.constant_contents : nullptr);
  }
  hash.bytes(contents_of(job.replaced_functions));
  if (job.source) hash.bytes(encode(*job.source).bytes);
  return hash.finish();
}

}  // namespace xb::broker
