#include "broker/store/certificates.hpp"

#include <algorithm>
#include <cstring>

#include "base/files.hpp"
#include "base/log.hpp"
#include "broker/verify/allow_list.hpp"
#include "broker/verify/instructions.hpp"
#include "broker/verify/kernel_verifier.hpp"

namespace xb::broker {
namespace {

// A certificate holds one number: the instructions that were verified, or the site that is reached.
constexpr u32 kNoSiteReached = ~u32{0};

constexpr u32 kMostPossibleCpus = 8192;  // In any kernel.

// The verifier takes the helper's result to be below its own host's count of possible CPUs.
bool rests_on_cpus(const ProgramDescription& program) {
  return calls_helper(program.instructions, BPF_FUNC_get_smp_processor_id);
}

class CertifyingVerifier final : public Verifier {
 public:
  explicit CertifyingVerifier(const Store& store) : store_(store) {}

  Verdict check_btf(ByteView blob, const LogRequest& log, u64 capabilities) override {
    return certified(kernel_->check_btf(blob, log, capabilities), subject_of_btf(blob));
  }

  Verdict check_program(const ProgramDescription& program, const LogRequest& log,
                        u64 capabilities) override {
    return certified(kernel_->check_program(program, log, capabilities),
                     subject_of(program, capabilities));
  }

  Result<std::optional<u32>> first_reached(const ProgramDescription& program,
                                           std::span<const u32> sites, u64 capabilities) override {
    const std::optional<u32> site = TRY(kernel_->first_reached(program, sites, capabilities));
    TRY(certify(subject_of_reach(subject_of(program, capabilities), sites),
                site.value_or(kNoSiteReached)));
    return site;
  }

  std::string kernel_symbol_name(u32 btf_id) override {
    return kernel_->kernel_symbol_name(btf_id);
  }

  Result<> check_map(const MapDescription& map, u64 capabilities) override {
    return kernel_->check_map(map, capabilities);
  }

 private:
  Subject subject_of(const ProgramDescription& program, u64 capabilities) {
    const Subject plain = subject_of_program(program, *this, capabilities);
    return rests_on_cpus(program) ? subject_for_cpus(plain, possible_cpus()) : plain;
  }

  Result<> certify(const Subject& subject, u32 number) const {
    return store_.put(Signed::certificate, subject, bytes_of(number));
  }

  // Whoever signs counts on the store to hold all that loaded, so a load fails if it cannot.
  [[nodiscard]] Verdict certified(Verdict verdict, const Subject& subject) const {
    if (verdict.error != 0) return verdict;
    const Result<> written = certify(subject, verdict.verified_instructions);
    if (written) return verdict;
    log::error("cannot write to the store: {}", written.error().text());
    return Verdict::refusal(written.error());
  }

  const Store& store_;
  std::unique_ptr<Verifier> kernel_ = make_kernel_verifier();
};

class CertificateVerifier final : public Verifier {
 public:
  explicit CertificateVerifier(const Store& store) : store_(store) {}

  Verdict check_btf(ByteView blob, const LogRequest& /*log*/, u64 /*capabilities*/) override {
    return verdict_on("this BTF", subject_of_btf(blob));
  }

  Verdict check_program(const ProgramDescription& program, const LogRequest& /*log*/,
                        u64 capabilities) override {
    return verdict_on(
        fmt::format("program '{}' with these instructions, maps, constants and capabilities{}",
                    program.name,
                    rests_on_cpus(program)
                        ? fmt::format(", and at least {} possible CPUs", possible_cpus())
                        : ""),
        subject_of(program, capabilities));
  }

  Result<std::optional<u32>> first_reached(const ProgramDescription& program,
                                           std::span<const u32> sites, u64 capabilities) override {
    const Subject whole = subject_of(program, capabilities);
    const u32 site = TRY(certified_number(subject_of_reach(whole, sites)));
    if (site == kNoSiteReached) return std::nullopt;
    if (std::find(sites.begin(), sites.end(), site) == sites.end()) return fail(EBADMSG);
    return site;
  }

  // This reads a file, and makes no bpf() call.
  std::string kernel_symbol_name(u32 btf_id) override {
    return kernel_->kernel_symbol_name(btf_id);
  }

  Result<> check_map(const MapDescription& map, u64 /*capabilities*/) override {
    return fail(EINVAL, "cannot create map '{}': its type needs a kernel with bpf()", map.name);
  }

 private:
  // A verdict for more CPUs holds for fewer.
  Subject subject_of(const ProgramDescription& program, u64 capabilities) {
    const Subject plain = subject_of_program(program, *this, capabilities);
    if (!rests_on_cpus(program) || !store_.is_readable()) return plain;
    const auto is_stored = store_.list(Signed::certificate);
    for (u32 cpus = possible_cpus(); cpus <= kMostPossibleCpus; ++cpus) {
      const Subject subject = subject_for_cpus(plain, cpus);
      if (is_stored(subject) && certified_number(subject)) return subject;
    }
    const bool has_plain = certified_number(plain) && had_enough_cpus(program);
    return has_plain ? plain : subject_for_cpus(plain, possible_cpus());
  }

  // Older certificates name no count. But their signer stored the program's code too, and the
  // subject of that has the count in each map's shape.
  bool had_enough_cpus(const ProgramDescription& program) {
    if (possible_cpus() == 1) return true;
    protocol::CompileJob job = compile_job_of(*this, program);
    const u32 most =
        job.maps.empty() ? 0 : std::max(possible_cpus(), 512U);  // Each try hashes it all.
    for (u32 cpus = possible_cpus(); cpus <= most; ++cpus) {
      for (protocol::CompiledMap& map : job.maps) map.shape.cpus = cpus;
      if (store_.get(Signed::native_object, subject_of_code(job, Tuning::any_cpu))) return true;
    }
    return false;
  }

  [[nodiscard]] Result<u32> certified_number(const Subject& subject) const {
    if (!store_.is_readable()) return fail(ENOENT);
    const Bytes contents = TRY(store_.get(Signed::certificate, subject));
    u32 number = 0;
    if (contents.size() != sizeof(number)) return fail(EBADMSG, "a certificate is malformed");
    std::memcpy(&number, contents.data(), sizeof(number));
    return number;
  }

  [[nodiscard]] Verdict verdict_on(std::string_view what, const Subject& subject) const {
    const Result<u32> number = certified_number(subject);
    if (number) return {.verified_instructions = *number};
    const std::string why = fmt::format(
        "this host has no bpf() to verify with, and {} for {}. Load it once under `xdp-broker "
        "serve "
        "--store DIR --sign KEY` on a host that has, copy DIR here, and serve with --store DIR "
        "--trust KEY.pub",
        number.error().code == ENOENT
            ? "no certificate"
            : fmt::format("no valid certificate ({})", number.error().why),
        what);
    log::info("{}", why);
    // What loaders' probes take for a missing feature.
    return Verdict::refusal({EINVAL, why});
  }

  const Store& store_;
  std::unique_ptr<Verifier> kernel_ = make_kernel_verifier();
};

}  // namespace

std::unique_ptr<Verifier> choose_verifier(const Store& store) {
  if (const Result<> usable = probe_kernel_verifier(); !usable) {
    log::warning("{}; only programs with a certificate will load", usable.error().text());
    return std::make_unique<CertificateVerifier>(store);
  }
  if (store.signs()) return std::make_unique<CertifyingVerifier>(store);
  return make_kernel_verifier();
}

}  // namespace xb::broker
