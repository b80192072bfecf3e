#include "runtime/streams/symbols.hpp"

#include <map>

#include "runtime/streams/helpers.hpp"

namespace xb::runtime {

void* find_stream_symbol(std::string_view name) {
#define XB_STREAM_SYMBOL(function) std::pair(#function, reinterpret_cast<void*>(&(function)))
  static const std::map<std::string_view, void*> symbols = {
      XB_STREAM_SYMBOL(xb_ringbuf_output),        XB_STREAM_SYMBOL(xb_ringbuf_reserve),
      XB_STREAM_SYMBOL(xb_ringbuf_submit),        XB_STREAM_SYMBOL(xb_ringbuf_discard),
      XB_STREAM_SYMBOL(xb_ringbuf_query),         XB_STREAM_SYMBOL(xb_ringbuf_reserve_dynptr),
      XB_STREAM_SYMBOL(xb_ringbuf_submit_dynptr), XB_STREAM_SYMBOL(xb_ringbuf_discard_dynptr),
      XB_STREAM_SYMBOL(xb_perf_event_output),     XB_STREAM_SYMBOL(xb_skb_perf_event_output),
  };
#undef XB_STREAM_SYMBOL
  const auto found = symbols.find(name);
  return found == symbols.end() ? nullptr : found->second;
}

}  // namespace xb::runtime
