#pragma once

#include "broker/map_types/redirect_elements.hpp"

namespace xb::broker {

inline Result<> check_devmap(const MapShape& shape) {
  return check_redirect_map(shape, BPF_F_NUMA_NODE | kFdAccessFlags);
}

inline Result<> check_devmap_hash(const MapShape& shape) {
  TRY(check_devmap(shape));
  TRY(require_that(shape.max_entries <= 1U << 31));
  return require_that(shape.max_entries <= kMostHashEntries, ENOMEM);
}

struct DeviceElements : RedirectElements {
  using RedirectElements::RedirectElements;

  // An ifindex of 0 empties the element.
  Result<> set(const u8* key, const u8* value) override {
    TRY(check_array_update(key));
    if (number_in(value) == 0) return program_fd_in(value) > 0 ? fail(EINVAL) : erase(key);
    return store(key, TRY(device_in(value)), BPF_ANY);
  }
  Result<ElementTarget> device_in(const u8* value) {
    const InterfaceRef device{TRY(targets_.networks.of_client(request_.client)), number_in(value)};
    if (!device.network->interface(device.index)) return fail(EINVAL);
    TRY(request_.tenants.limit_to_granted(request_.call, device));
    std::shared_ptr<Program> program = TRY(program_in(value, BPF_XDP_DEVMAP));
    return ElementTarget{std::move(program), device, targets_.ports.hold_egress(device)};
  }
};

struct HashedDeviceElements : DeviceElements {
  using DeviceElements::DeviceElements;

  Result<> set(const u8* key, const u8* value) override {
    TRY(require_that(flags() <= BPF_EXIST && number_in(value) != 0));
    u64 old = 0;
    if (flags() == BPF_NOEXIST && runtime::read_element(view(), key, &old) == 0)
      return fail(EEXIST);
    // The kernel ignores BPF_EXIST here.
    return store(key, TRY(device_in(value)), flags() & BPF_NOEXIST);
  }
};

constexpr MapTypeRow kDevmapType({BPF_MAP_TYPE_DEVMAP, "devmap", CAP_NET_ADMIN, KeyBtf::no_btf,
                                  Holds::interfaces},
                                 {.binds_its_users = true}, check_devmap, open_as<DeviceElements>);

constexpr MapTypeRow kDevmapHashType({BPF_MAP_TYPE_DEVMAP_HASH, "devmap_hash", CAP_NET_ADMIN,
                                      KeyBtf::no_btf, Holds::interfaces},
                                     {.always_grows = true}, check_devmap_hash,
                                     open_as<HashedDeviceElements>);

}  // namespace xb::broker
