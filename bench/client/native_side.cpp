#include <bpf/libbpf.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <stdexcept>

#include "bench/client/side.hpp"
#include "bench/native/library.h"

namespace bench {
namespace {

constexpr size_t kFrameMemory = 4096;
constexpr size_t kHeadroom = 256;

// It takes the maps' shapes from the BPF object. It lives as long as the process, and frees
// nothing.
class NativeSide : public Side {
 public:
  NativeSide(Object object, const std::string& path)
      : object_(std::move(object)), handle_(::dlopen(path.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) throw std::runtime_error(::dlerror());
    library_ = static_cast<native_library*>(symbol("library"));
    state_ = static_cast<workload_state*>(symbol("state"));
    bpf_map* map = nullptr;
    bpf_object__for_each_map(map, object_.get()) {
      if (bpf_map__is_internal(map)) continue;
      library_->create(symbol(bpf_map__name(map)), bpf_map__type(map), bpf_map__key_size(map),
                       bpf_map__value_size(map), bpf_map__max_entries(map));
    }
    // struct xdp_md holds 32-bit addresses.
    memory_ = static_cast<u8*>(::mmap(nullptr, kFrameMemory, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0));
    if (memory_ == MAP_FAILED) must(outcome_of(-1), "mmap");
  }

  void fill(const std::string& map, ByteView keys, ByteView values) override {
    auto [key_size, value_size] = sizes_of(map);
    void* table = symbol(map);
    for (size_t at = 0; at < keys.size() / key_size; ++at) {
      library_->update(table, &keys[at * key_size], &values[at * value_size]);
    }
  }

  void for_each(const std::string& map, const Visitor& visit) override {
    auto with_sizes = [&, sizes = sizes_of(map)](const void* key, const void* value) {
      visit({static_cast<const u8*>(key), sizes.first},
            {static_cast<const u8*>(value), sizes.second});
    };
    auto forward = [](void* context, const void* key, const void* value) {
      (*static_cast<decltype(with_sizes)*>(context))(key, value);
    };
    library_->for_each(symbol(map), forward, &with_sizes);
  }

  void set_state(const workload_state& state) override { *state_ = state; }
  workload_state state() override { return *state_; }

  Timing run(Bytes& frame, u32 repeat) override {
    u8* end = std::copy(frame.begin(), frame.end(), memory_ + kHeadroom);
    xdp_md context{.data = static_cast<u32>(address_of(memory_ + kHeadroom)),
                   .data_end = static_cast<u32>(address_of(end))};
    Timing timing;
    timing.wall_ns =
        nanoseconds_of([&] { timing.verdict = library_->run(&context, repeat); }) / repeat;
    frame.assign(reinterpret_cast<u8*>(context.data), reinterpret_cast<u8*>(context.data_end));
    return timing;
  }

 private:
  [[nodiscard]] void* symbol(const std::string& name) const {
    void* address = ::dlsym(handle_, name.c_str());
    if (address == nullptr) throw std::runtime_error(::dlerror());
    return address;
  }

  [[nodiscard]] std::pair<size_t, size_t> sizes_of(const std::string& name) const {
    const bpf_map* map = bpf_object__find_map_by_name(object_.get(), name.c_str());
    return {bpf_map__key_size(map), bpf_map__value_size(map)};
  }

  Object object_;
  void* handle_;
  native_library* library_;
  workload_state* state_;
  u8* memory_;
};

}  // namespace

std::unique_ptr<Side> native_side(Object object, const std::string& library) {
  return std::make_unique<NativeSide>(std::move(object), library);
}

}  // namespace bench
