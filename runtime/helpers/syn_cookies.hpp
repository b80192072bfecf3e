#pragma once

#include <array>

#include "base/linux_bpf.hpp"

namespace xb::runtime {

// The secret behind SYN cookies is the kernel's, so the kernel makes and checks each: a program of
// the broker's is test-run on this, and calls the helper.
struct CookieQuestion {
  i64 answer = 0;
  u32 helper = 0;
  u32 tcp_size = 0;
  std::array<u8, 40> ip{};
  std::array<u8, 60> tcp{};
};

constexpr std::array kCookieHelpers = {
    BPF_FUNC_tcp_raw_gen_syncookie_ipv4, BPF_FUNC_tcp_raw_gen_syncookie_ipv6,
    BPF_FUNC_tcp_raw_check_syncookie_ipv4, BPF_FUNC_tcp_raw_check_syncookie_ipv6};

}  // namespace xb::runtime
