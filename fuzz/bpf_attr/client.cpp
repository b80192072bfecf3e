// Makes the calls of each script that arrives on its input, under `xdp-broker run`. It is a process
// of its own and has no sanitizer, since the broker writes wherever a script's pointers lead.

#include <bpf/btf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <csignal>
#include <cstring>
#include <filesystem>

#include "base/channel.hpp"
#include "base/linux_bpf.hpp"
#include "fuzz/bpf_attr/script.hpp"
#include "fuzz/target.hpp"

namespace xb::fuzz {
namespace {

constexpr const char* kPins = "/sys/fs/bpf";

int add_struct(btf* types, const char* name, u32 size, const char* field, int field_type) {
  const int id = ::btf__add_struct(types, name, size);
  ::btf__add_field(types, field, field_type, 0, 0);
  return id;
}

void load_types() {
  btf* types = ::btf__new_empty();
  const int word = ::btf__add_int(types, "u32", 4, 0);
  const int wide = ::btf__add_int(types, "u64", 8, 0);
  add_struct(types, "locked", 16, "lock", add_struct(types, "bpf_spin_lock", 4, "val", word));
  const int opaque = ::btf__add_array(types, word, wide, 2);
  add_struct(types, "timed", 24, "timer", add_struct(types, "bpf_timer", 16, "opaque", opaque));
  const int context = ::btf__add_ptr(types, add_struct(types, "xdp_md", 24, "data", word));
  const int prototype = ::btf__add_func_proto(types, word);
  ::btf__add_func_param(types, "ctx", context);
  require(::btf__add_func(types, "function", BTF_FUNC_GLOBAL, prototype) == kFunctionTypeId);

  bpf_attr attr{};
  std::memset(&attr, 0, sizeof(attr));
  attr.btf = reinterpret_cast<u64>(::btf__raw_data(types, &attr.btf_size));
  require(::syscall(SYS_bpf, BPF_BTF_LOAD, &attr, sizeof(attr)) == kBtfFd);
  ::btf__free(types);
}

bool opens_by_id(u32 command) {
  return command == BPF_MAP_GET_FD_BY_ID || command == BPF_PROG_GET_FD_BY_ID ||
         command == BPF_BTF_GET_FD_BY_ID || command == BPF_LINK_GET_FD_BY_ID;
}

void make_call(std::string_view call, abi::Attr& arena) {
  if (call.size() < 2) return;
  const u32 command = static_cast<u8>(call[0]) & ~kWithCommonAttr;
  const u32 flags = (call[0] & kWithCommonAttr) != 0 ? abi::kCommonAttrs : 0;
  const u8 size = call[1];
  if (command == kCloseCommand) {
    if (size > kBtfFd) ::close(size);
    return;
  }
  const u32 listed_id = arena.by_id.next_id;
  auto* const bytes = reinterpret_cast<char*>(&arena);
  std::memset(bytes, 0, kPageSize);
  call.remove_prefix(2);
  call.remove_prefix(call.copy(bytes, size));
  call.copy(bytes + kDataOffset, kArenaSize - kDataOffset);
  // Ids only grow, so no script can know one.
  if (opens_by_id(command) && arena.by_id.id == 0) arena.by_id.id = listed_id;
  ::syscall(SYS_bpf, command | flags, &arena, size, bytes + kDataOffset, sizeof(abi::CommonAttr));
}

// A test run may ask for billions of repeats; a signal ends it.
void interrupt_every(suseconds_t microseconds) {
  const itimerval timer{{0, microseconds}, {0, microseconds}};
  ::setitimer(ITIMER_REAL, &timer, nullptr);
}

void run_script(std::string_view script, abi::Attr& arena) {
  std::memset(&arena, 0, kArenaSize);
  interrupt_every(20'000);
  for (size_t count = 0; count < kMaxCalls && !script.empty(); ++count) {
    const std::string_view call = script.substr(0, script.find(kCallSeparator));
    make_call(call, arena);
    script.remove_prefix(std::min(script.size(), call.size() + kCallSeparator.size()));
  }
  interrupt_every(0);
}

void release_everything(abi::Attr& arena) {
  ::close_range(kBtfFd + 1, ~0U, 0);
  std::error_code ignored;
  for (const auto& pin : std::filesystem::directory_iterator(kPins)) remove(pin, ignored);
  // Listing waits for the closes, so that their work counts for this script.
  arena = {};
  ::syscall(SYS_bpf, BPF_MAP_GET_NEXT_ID, &arena, sizeof(abi::ByIdAttr));
}

Result<> serve_scripts() {
  // A relative path in a script then names a pin, and no file of anyone's.
  TRY(checked(::chdir(kPins), kPins));
  void* arena = ::mmap(reinterpret_cast<void*>(kArenaAddress), kArenaSize, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (arena == MAP_FAILED) return fail_errno("map the arena");
  std::signal(SIGALRM, [](int) {});
  load_types();
  const Channel fuzzer{Fd(STDIN_FILENO)};
  for (;;) {
    run_script(as_text(TRY(fuzzer.receive<Bytes>())), *static_cast<abi::Attr*>(arena));
    release_everything(*static_cast<abi::Attr*>(arena));
    TRY(fuzzer.answer(Result<>()));
  }
}

}  // namespace
}  // namespace xb::fuzz

int main() {
  const xb::Error end = xb::fuzz::serve_scripts().error();
  if (end.code == EPIPE) return EXIT_SUCCESS;
  fmt::print(stderr, "the fuzzer's client: {}\n", end.text());
  return EXIT_FAILURE;
}
