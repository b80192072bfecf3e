#include "broker/maps/commands.hpp"
#include "broker/maps/elements.hpp"

namespace xb::broker {
namespace {

// A map without keys insists on a null pointer.
Result<Bytes> read_element_key(const Request& request, const Elements& elements) {
  const u64 address = request.attr.classic.key;
  if (elements.key_size() == 0 && address != 0) return fail(EINVAL);
  return request.client.read_bytes(address, elements.key_size());
}

}  // namespace

Result<Reply> lookup_element(Request& request) {
  const bpf_attr& attr = request.attr.classic;
  Elements elements = TRY(Elements::open(request, attr.map_fd, Access::read));
  TRY(elements.set_flags(attr.flags, BPF_F_LOCK | abi::kElementCpu));
  const Bytes key = TRY(read_element_key(request, elements));
  Bytes value(elements.value_size());
  const bool value_is_input = elements.map().shape().type == BPF_MAP_TYPE_BLOOM_FILTER;
  if (value_is_input) TRY(request.client.read(attr.value, value));
  TRY(elements.lookup(key.data(), value.data()));
  if (!value_is_input) TRY(request.client.write(attr.value, value));
  return Reply::success();
}

Result<Reply> update_element(Request& request) {
  const bpf_attr& attr = request.attr.classic;
  Elements elements = TRY(Elements::open(request, attr.map_fd, Access::write));
  TRY(elements.set_flags(attr.flags, ~0U));
  const Bytes key = TRY(read_element_key(request, elements));
  const Bytes value = TRY(request.client.read_bytes(attr.value, elements.value_size()));
  TRY(elements.update(key.data(), value.data()));
  return Reply::success();
}

Result<Reply> delete_element(Request& request) {
  Elements elements = TRY(Elements::open(request, request.attr.classic.map_fd, Access::write));
  const Bytes key = TRY(read_element_key(request, elements));
  TRY(elements.erase(key.data()));
  return Reply::success();
}

Result<Reply> get_next_key(Request& request) {
  const bpf_attr& attr = request.attr.classic;
  const Elements elements = TRY(Elements::open(request, attr.map_fd, Access::read));
  const Bytes key = attr.key != 0 ? TRY(read_element_key(request, elements)) : Bytes();
  Bytes next(elements.key_size());
  TRY(elements.next_key(attr.key != 0 ? key.data() : nullptr, next.data()));
  TRY(request.client.write(attr.next_key, next));
  return Reply::success();
}

Result<Reply> lookup_and_delete_element(Request& request) {
  const bpf_attr& attr = request.attr.classic;
  if ((attr.flags & ~u64{BPF_F_LOCK}) != 0) return fail(EINVAL);
  Elements elements = TRY(Elements::open(request, attr.map_fd, Access::read_write));
  TRY(elements.set_flags(attr.flags, BPF_F_LOCK));
  const Bytes key = TRY(read_element_key(request, elements));
  Bytes value(elements.value_size());
  TRY(elements.take(key.data(), value.data()));
  TRY(request.client.write(attr.value, value));
  return Reply::success();
}

}  // namespace xb::broker
