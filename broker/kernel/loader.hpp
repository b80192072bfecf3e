#pragma once

#include <map>
#include <set>

#include "broker/programs/program.hpp"
#include "broker/streams/perf_arrays.hpp"
#include "broker/verify/verifier.hpp"

namespace xb::broker {

// Makes objects in the real kernel for clients, with their capabilities (a mask), and holds the
// programs. Nothing that it makes runs, or has contents, before Sharing has started it.
class KernelLoader {
 public:
  struct ProgramRecord {
    static constexpr RecordType kType{"kernel-program", 1};
    u32 id = 0;
    SharedFd file;  // Null while only the kernel's own references keep it.
    bool has_started = false;
    XB_WIRE_FIELDS(id, file, has_started)
  };

  KernelLoader(Vault& vault, Registry& registry, PerfArrays& perf_arrays)
      : vault_(vault), registry_(registry), perf_arrays_(perf_arrays) {}

  // Maps and programs are restored by then.
  Result<> restore();

  // Calls `adopt` with a new object's id. That gives EEXIST for an id which the registry cannot
  // take, and is then called for another such object.
  using Adopt = std::function<Result<>(u32 id, const SharedFd& file)>;
  Result<> create_map(const MapDescription& description, u64 capabilities, const Adopt& adopt);
  // It uses the maps' halves.
  Result<> load_program(const ProgramDescription& description,
                        std::span<const std::shared_ptr<Map>> maps, u64 capabilities,
                        const std::function<Result<>(u32 id)>& adopt);
  // Gives the map a half, unless it has one.
  Result<> provide_half(Map& map, u64 capabilities);

  // Keeps a program of the kernel's alive for as long as our object has other holders.
  Result<SharedFd> hold(const Program& program);
  // From now on our object lives as long as the kernel's does.
  Result<> mark_started(const std::shared_ptr<Program>& program);
  [[nodiscard]] bool has_started(const Program& program) const;
  // Lets go of the programs that nothing of ours holds. Returns whether any has gone.
  bool sweep();
  void forget(const Object& object);

  // Whether clients should see it as an object of the kernel's own: it is neither one that stands
  // for an object of ours, nor part of a broker's plumbing.
  [[nodiscard]] bool is_foreign(ObjectKey key) const;

 private:
  struct Loaded {
    ProgramRecord record;
    std::shared_ptr<Program> started;
  };

  Result<Fd> create_exact(const MapDescription& description, u64 capabilities);
  Result<SharedFd> copy_of(const BtfBlob& blob);
  Result<> adopt_new(const std::function<Result<Fd>()>& make, const Adopt& adopt);
  Result<u32> note_made(const Fd& file);
  Result<> change(Loaded& loaded, ProgramRecord changed);

  Vault& vault_;
  Registry& registry_;
  PerfArrays& perf_arrays_;
  mutable Mutex mutex_{Rank::table};
  std::map<u32, Loaded> programs_;
  // The kernel wants one BTF object for a map and its users.
  std::map<std::weak_ptr<const Bytes>, SharedFd, std::owner_less<>> btf_copies_;
  // It outlasts our objects, since the kernel frees its own a little later.
  std::set<ObjectKey> made_;
  size_t made_limit_ = 0;
};

}  // namespace xb::broker
