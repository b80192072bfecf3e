#pragma once

#include "dataplane/objects/reclaimer.hpp"

namespace xb::dataplane {

// The memory of those loaded programs that read by unchecked addresses.
class LoadedMemory final : public runtime::ProgramMemory {
 public:
  LoadedMemory(const runtime::Objects& objects, Reclaimer& reclaimer)
      : objects_(objects), reclaimer_(reclaimer) {}

  // For the control thread. The maps must last for a grace period after `remove`.
  void add(ByteView image, std::vector<const runtime::Map*> maps);
  void remove(ByteView image);

  // For the holder of a CPU slot.
  ByteView from(const u8* address, const void* code) const override;

 private:
  struct Program {
    ByteView image;
    std::vector<const runtime::Map*> maps;
  };

  ByteView in_inner_maps(const runtime::Map& outer, const u8* address) const;

  const runtime::Objects& objects_;
  Reclaimer& reclaimer_;
  Published<std::vector<Program>> programs_;
};

}  // namespace xb::dataplane
