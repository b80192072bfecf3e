#pragma once

#include <map>

#include "base/fd.hpp"
#include "broker/maps/description.hpp"

namespace xb::broker {

// Calls the real bpf().
long kernel_bpf(int command, abi::Attr& attr);

// Kernel objects that stand in for ours during one verification, and go with this.
class Twins {
 public:
  enum class Size { small, exact_arrays, exact };

  explicit Twins(Size size) : size_(size) {}

  // Takes a kernel BTF object that outlives this, where it would load the blob.
  void use(const BtfBlob& blob, u32 fd) { btf_fds_[blob] = fd; }

  // Each returns an fd.
  Result<u32> btf(const BtfBlob& blob);
  Result<u32> map(const MapDescription& description);

  // Whether exact arrays could turn a refusal into an acceptance. The verifier lets a program skip
  // the null check for a constant index that is within an array.
  [[nodiscard]] bool may_have_changed_verdict() const { return shrank_array_; }

 private:
  u32 entries_for(const MapDescription& map);
  u32 hold(Fd fd);

  Size size_;
  bool shrank_array_ = false;
  std::map<BtfBlob, u32> btf_fds_;
  std::vector<Fd> held_;
};

}  // namespace xb::broker
