#include "broker/source_ir/binding.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "broker/verify/instructions.hpp"

namespace xb::broker {
namespace {

using Reference = Manifest::Reference;

// Records that `key` stands for `value`. False if it stands for another already.
template <typename Table>
bool agree(Table& table, const typename Table::key_type& key, u32 value) {
  return table.try_emplace(key, value).first->second == value;
}

class Binder {
 public:
  Binder(const Manifest& manifest, const protocol::CompileJob& job)
      : manifest_(manifest), job_(job) {}

  Result<protocol::SourceIr> bind(const std::string& entry) {
    reach(entry, 0);
    while (!unchecked_.empty()) {
      const std::string name = std::move(unchecked_.back());
      unchecked_.pop_back();
      TRY(match_function(name));
    }
    TRY(check_maps_are_distinct());
    for (const Manifest::Constants& constants : manifest_.constants) TRY(check(constants));
    return protocol::SourceIr{manifest_.bitcode, functions_in_order(), globals()};
  }

 private:
  bool reach(const std::string& function, u32 start) {
    if (!starts_.contains(function)) unchecked_.push_back(function);
    return agree(starts_, function, start);
  }

  Result<> match_function(const std::string& name) {
    const auto function = std::find_if(manifest_.functions.begin(), manifest_.functions.end(),
                                       [&](const auto& each) { return each.name == name; });
    if (function == manifest_.functions.end()) {
      return fail(ENOENT, "function {} is not among the signed ones", name);
    }
    const u32 start = starts_.at(name);
    std::vector<bpf_insn> expected = function->instructions;
    if (u64{start} + expected.size() > job_.instructions.size()) {
      return fail(EINVAL, "function {} is shorter than the signed one", name);
    }
    for (const Reference& reference : function->references) {
      if (!relocate(reference, start, expected)) {
        return fail(EINVAL, "instruction {} of {} is not bound to {} in a way that the IR can be",
                    reference.instruction, name, reference.name);
      }
    }
    for (u32 at = 0; at < expected.size(); ++at) {
      if (std::memcmp(&expected[at], &job_.instructions[start + at], sizeof(bpf_insn)) != 0) {
        return fail(EINVAL, "instruction {} of {} differs from the signed one", at, name);
      }
    }
    return {};
  }

  // Does to the signed instruction what the loader may have done.
  bool relocate(const Reference& reference, u32 start, std::vector<bpf_insn>& expected) {
    const u32 at = reference.instruction;
    if (at >= expected.size()) return false;
    const bool is_load = is_wide_load(expected[at]);
    if (is_load && at + 1 == expected.size()) return false;
    const bpf_insn& loaded = job_.instructions[start + at];
    const auto map = static_cast<u32>(loaded.imm);
    expected[at].imm = loaded.imm;
    if (is_load) expected[at + 1].imm = 0;

    switch (reference.kind) {
      case Reference::Kind::function:
        expected[at].src_reg = is_load ? BPF_PSEUDO_FUNC : BPF_PSEUDO_CALL;
        return reach(reference.name, start + at + 1 + loaded.imm);
      case Reference::Kind::map:
        expected[at].src_reg = BPF_PSEUDO_MAP_IDX;
        return is_load && agree(maps_, {reference.name, reference.offset}, map);
      case Reference::Kind::data:
        if (!is_load) return false;
        expected[at].src_reg = BPF_PSEUDO_MAP_IDX_VALUE;
        expected[at + 1].imm = static_cast<i32>(reference.offset);
        return agree(sections_, reference.name, map);
      case Reference::Kind::external:
        expected[at].src_reg = BPF_PSEUDO_KFUNC_CALL;
        return !is_load && is_kfunc(loaded.imm, reference.name);
    }
    return false;
  }

  [[nodiscard]] bool is_kfunc(u32 btf_id, const std::string& name) const {
    return std::any_of(job_.kfuncs.begin(), job_.kfuncs.end(), [&](const protocol::Kfunc& kfunc) {
      return kfunc.btf_id == btf_id && kfunc.name == name;
    });
  }

  // The compiler took it for granted that variables of different sections never overlap.
  [[nodiscard]] Result<> check_maps_are_distinct() const {
    std::set<u32> seen;
    for (const auto& [section, map] : sections_) {
      if (map >= job_.maps.size() || !seen.insert(map).second) {
        return fail(EINVAL, "section {} has no map of its own", section);
      }
    }
    return {};
  }

  [[nodiscard]] Result<> check(const Manifest::Constants& constants) const {
    const auto map = sections_.find(constants.section);
    if (map == sections_.end()) return {};
    const std::optional<Bytes>& loaded = job_.maps[map->second].constant_contents;
    const size_t size = constants.contents.size();
    bool same = loaded && loaded->size() >= size && constants.settable.size() == size;
    for (size_t at = 0; same && at < size; ++at) {
      same = constants.settable[at] != 0 || (*loaded)[at] == constants.contents[at];
    }
    if (!same)
      return fail(EINVAL, "the constants in {} are not the signed ones", constants.section);
    return {};
  }

  [[nodiscard]] std::vector<std::string> functions_in_order() const {
    std::vector<std::string> names;
    names.reserve(starts_.size());
    for (const auto& [name, start] : starts_) names.push_back(name);
    std::sort(names.begin(), names.end(), [&](const std::string& left, const std::string& right) {
      return starts_.at(left) < starts_.at(right);
    });
    return names;
  }

  [[nodiscard]] std::vector<protocol::SourceIr::Global> globals() const {
    std::vector<protocol::SourceIr::Global> globals;
    for (const Manifest::Variable& variable : manifest_.variables) {
      if (const auto map = maps_.find({variable.section, variable.offset}); map != maps_.end()) {
        globals.push_back({variable.name, map->second, std::nullopt});
      } else if (const auto data = sections_.find(variable.section); data != sections_.end()) {
        globals.push_back({variable.name, data->second, variable.offset});
      }
    }
    return globals;
  }

  const Manifest& manifest_;
  const protocol::CompileJob& job_;
  std::map<std::string, u32> starts_;  // Each function's first instruction in the job.
  std::vector<std::string> unchecked_;
  std::map<std::pair<std::string, u32>, u32> maps_;  // By section and offset of the definition.
  std::map<std::string, u32> sections_;
};

}  // namespace

Result<protocol::SourceIr> bind_source_ir(const Manifest& manifest, const std::string& entry,
                                          const protocol::CompileJob& job) {
  return Binder(manifest, job).bind(entry);
}

}  // namespace xb::broker
