#include <linux/capability.h>

#include "broker/bpf/client_log.hpp"
#include "broker/commands/groups.hpp"

namespace xb::broker {
namespace {

constexpr u32 kMaxBtfSize = 16 * 1024 * 1024;
// Smaller blobs are checked sooner than another thread could take over.
constexpr u32 kSlowBtfSize = 16 * 1024;

}  // namespace

Result<Reply> ProgramCommands::load_btf(Request& request) const {
  const abi::BtfLoadAttr& attr = request.attr.btf_load;
  if ((attr.btf_flags & ~abi::kFlagTokenFd) != 0) return fail(EINVAL);
  if (attr.btf_flags != 0) return request.refuse_token(attr.btf_token_fd);
  TRY(request.require(CAP_BPF));
  if (attr.btf_size > kMaxBtfSize) return fail(E2BIG);
  const ClientLog log = TRY(ClientLog::open(request, attr.btf_log_buf, attr.btf_log_size,
                                            attr.btf_log_level, attr.btf_log_true_size));
  if (attr.btf_size > kSlowBtfSize) request.call.let_others_run();

  Bytes blob = TRY(request.client.read_bytes(attr.btf, attr.btf_size));
  const u64 capabilities = TRY(request.capabilities());
  TRY(log.deliver(verifier.check_btf(blob, log.wanted(), capabilities)));
  return request.hand_out_new(TRY(registry.create<Btf>({.blob = std::move(blob)})), Access::read);
}

Result<Reply> get_btf_info(Request& request, const Btf& btf) {
  bpf_btf_info info{};
  TRY(read_info(request, writable_bytes_of(info)));
  const ByteView blob = *btf.blob();
  TRY(request.client.write(info.btf, blob.first(std::min<size_t>(blob.size(), info.btf_size))));
  if ((info.name == 0) != (info.name_len == 0)) return fail(EINVAL);
  // Only the kernel's and its modules' BTF has a name.
  if (info.name != 0) TRY(request.client.write_value(info.name, '\0'));
  info.id = btf.id();
  info.btf_size = blob.size();
  info.name_len = 0;
  info.kernel_btf = 0;
  return write_info(request, bytes_of(info));
}

}  // namespace xb::broker
