#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/support.hpp"
#include "base/types.hpp"

namespace xb::runtime {

// The contexts that we can run a program in. `skb` serves test runs of socket filters and tc.
enum class Context : u8 { xdp, skb };

// Nothing for a program type that we cannot run.
std::optional<Context> context_of(u32 program_type);

// What a scout, which runs ahead of its program and must change nothing, does at a call.
enum class Ahead : u8 {
  stop,
  run,             // It changes at most the context, of which the scout has a copy.
  run_into_stack,  // It changes only the buffers that it is given.
  skip,            // It fills no buffer, and the verifier allows for a result of 0.
  lookup,          // Of the key r2 in the map r1.
  change,          // Likewise, and it can be skipped.
  route,           // Takes the context and a struct bpf_fib_lookup.
};

// A helper or kfunc. A symbol names an extern "C" function: in the runtime's bitcode, or else one
// that find_native_symbol() knows. It takes `Execution*` and then up to five integers or pointers,
// and returns r0 as a pointer or a 64-bit integer. A null symbol means that the context lacks the
// helper. `support` and `note` speak of XDP, unless the kernel too offers the helper to `skb`
// alone.
struct Helper {
  u32 id = 0;  // 0 for a kfunc, which is known by its name.
  const char* name = nullptr;
  const char* xdp_symbol = nullptr;
  const char* skb_symbol = nullptr;
  Support support = Support::full;
  const char* note = "";
  Ahead ahead = Ahead::stop;

  [[nodiscard]] const char* symbol(Context context) const {
    return context == Context::xdp ? xdp_symbol : skb_symbol;
  }
};

// Every helper and kfunc that we implement, and those that the kernel offers XDP and we do not.
std::span<const Helper> helpers();

// Null unless we implement it in that context.
const Helper* find_helper(u32 id, Context context);
const Helper* find_kfunc(std::string_view name, Context context);

// The kernel's name of any helper, such as "bpf_sk_lookup_tcp"; empty for an unknown id.
std::string_view helper_name(u32 id);

// The address of a function that compiled code calls rather than inlines, or null.
void* find_native_symbol(std::string_view name);

}  // namespace xb::runtime
