#pragma once

#include "broker/kernel/loader.hpp"
#include "broker/publish/publisher.hpp"

namespace xb::broker {

// Keeps each map coherent between the programs of the dataplane and those that have started in the
// kernel, or refuses by the map's name. docs/kernel-programs.md has the rules. It asks the verifier
// who writes, with the caller's capabilities (a mask), so hold no lock.
class Sharing {
 public:
  Sharing(const Registry& registry, KernelLoader& loader, Publisher& publisher)
      : registry_(registry), loader_(loader), publisher_(publisher) {}

  // Before a load into the kernel: the maps get halves, with the contents that are constant.
  Result<> prepare(std::span<const std::shared_ptr<Map>> maps, u64 capabilities);
  // Before a program of the kernel's can run. Returns its file.
  Result<SharedFd> start(const std::shared_ptr<Program>& program, u64 capabilities);
  // For a program of the dataplane's that is in the registry, before anyone can run it.
  Result<> admit(const Program& program, u64 capabilities);
  // Before a map or a program goes into an element of `outer`.
  Result<> admit_element(const Map& outer, const std::shared_ptr<Object>& target, u64 capabilities);
  // Whether the dataplane would see all that the program reaches as the kernel does.
  [[nodiscard]] bool dataplane_can_run(const Program& program) const;

  // Makes one change to an element of a mirrored map, and the same to its half.
  Result<> mirror(Map& map, const u8* key, bool erases, const std::function<Result<>()>& change);
  // A broker may have died between the two.
  void mend_mirrors();

 private:
  class Pass;

  Result<> copy_element(Map& map, const u8* key);
  Result<> copy_contents(Map& map);

  const Registry& registry_;
  KernelLoader& loader_;
  Publisher& publisher_;
  Turns<bool> deciding_;
  Turns<u32> mirroring_;  // By map.
};

// With the reason that its load left.
Failure refuse_outside_kernel(const Program& program);

}  // namespace xb::broker
