#include "runtime/helpers/syn_cookies.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/helpers/helpers.hpp"

namespace xb::runtime {
namespace {

constexpr u32 kIpv4Size = 20;
constexpr u32 kIpv6Size = 40;
constexpr u32 kTcpSize = 20;

i64 ask_kernel(const Execution& execution, u32 helper, const u8* ip, u32 ip_size, const u8* tcp,
               u32 tcp_size) {
  CookieQuestion question{.helper = helper, .tcp_size = tcp_size};
  if (tcp_size < kTcpSize || tcp_size > question.tcp.size()) return -EINVAL;
  std::memcpy(question.ip.data(), ip, ip_size);
  std::memcpy(question.tcp.data(), tcp, tcp_size);
  bpf_attr attr;
  std::memset(&attr, 0, sizeof(attr));
  attr.test.prog_fd = execution.host->cookie_program;
  attr.test.data_in = attr.test.data_out = reinterpret_cast<u64>(&question);
  attr.test.data_size_in = attr.test.data_size_out = sizeof(question);
  if (TEMP_FAILURE_RETRY(::syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof(attr))) != 0)
    return -errno;
  return question.answer;
}

}  // namespace

i64 xb_tcp_raw_gen_syncookie_ipv4(Execution* execution, const u8* ip, const u8* tcp, u32 size) {
  return ask_kernel(*execution, BPF_FUNC_tcp_raw_gen_syncookie_ipv4, ip, kIpv4Size, tcp, size);
}

i64 xb_tcp_raw_gen_syncookie_ipv6(Execution* execution, const u8* ip, const u8* tcp, u32 size) {
  return ask_kernel(*execution, BPF_FUNC_tcp_raw_gen_syncookie_ipv6, ip, kIpv6Size, tcp, size);
}

i64 xb_tcp_raw_check_syncookie_ipv4(Execution* execution, const u8* ip, const u8* tcp) {
  return ask_kernel(*execution, BPF_FUNC_tcp_raw_check_syncookie_ipv4, ip, kIpv4Size, tcp,
                    kTcpSize);
}

i64 xb_tcp_raw_check_syncookie_ipv6(Execution* execution, const u8* ip, const u8* tcp) {
  return ask_kernel(*execution, BPF_FUNC_tcp_raw_check_syncookie_ipv6, ip, kIpv6Size, tcp,
                    kTcpSize);
}

}  // namespace xb::runtime
