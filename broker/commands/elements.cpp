#include "broker/commands/groups.hpp"
#include "broker/map_types/row.hpp"

namespace xb::broker {
namespace {

// A map without keys insists on a null pointer.
Result<Bytes> read_element_key(const Request& request, const Elements& elements) {
  const u64 address = request.attr.classic.key;
  if (elements.key_size() == 0 && address != 0) return fail(EINVAL);
  return request.client.read_bytes(address, elements.key_size());
}

}  // namespace

Result<std::unique_ptr<Elements>> ElementCommands::open(const Request& request, u32 fd,
                                                        Access needed) const {
  std::shared_ptr<Map> map = TRY(request.object<Map>(fd, needed));
  const auto open_elements = static_cast<const MapTypeRow&>(map->type()).open;
  std::unique_ptr<Elements> elements = open_elements(request, targets, std::move(map));
  TRY(elements->begin(needed));
  return elements;
}

Result<Reply> ElementCommands::lookup(Request& request) const {
  const bpf_attr& attr = request.attr.classic;
  const auto elements = TRY(open(request, attr.map_fd, Access::read));
  TRY(elements->set_flags(attr.flags, BPF_F_LOCK | abi::kElementCpu));
  const Bytes key = TRY(read_element_key(request, *elements));
  Bytes value(elements->value_size());
  const bool value_is_input = elements->map().type().looks_up_values;
  if (value_is_input) TRY(request.client.read(attr.value, value));
  TRY(elements->lookup(key.data(), value.data()));
  if (!value_is_input) TRY(request.client.write(attr.value, value));
  return Reply::success();
}

Result<Reply> ElementCommands::update(Request& request) const {
  const bpf_attr& attr = request.attr.classic;
  const auto elements = TRY(open(request, attr.map_fd, Access::write));
  TRY(elements->set_flags(attr.flags, ~0U));
  const Bytes key = TRY(read_element_key(request, *elements));
  const Bytes value = TRY(request.client.read_bytes(attr.value, elements->value_size()));
  TRY(elements->write(key.data(), value.data()));
  return Reply::success();
}

Result<Reply> ElementCommands::erase(Request& request) const {
  const auto elements = TRY(open(request, request.attr.classic.map_fd, Access::write));
  const Bytes key = TRY(read_element_key(request, *elements));
  TRY(elements->remove(key.data()));
  return Reply::success();
}

Result<Reply> ElementCommands::next_key(Request& request) const {
  const bpf_attr& attr = request.attr.classic;
  const auto elements = TRY(open(request, attr.map_fd, Access::read));
  const Bytes key = attr.key != 0 ? TRY(read_element_key(request, *elements)) : Bytes();
  Bytes next(elements->key_size());
  TRY(elements->next_key(attr.key != 0 ? key.data() : nullptr, next.data()));
  TRY(request.client.write(attr.next_key, next));
  return Reply::success();
}

Result<Reply> ElementCommands::take(Request& request) const {
  const bpf_attr& attr = request.attr.classic;
  if ((attr.flags & ~u64{BPF_F_LOCK}) != 0) return fail(EINVAL);
  const auto elements = TRY(open(request, attr.map_fd, Access::read_write));
  TRY(elements->set_flags(attr.flags, BPF_F_LOCK));
  const Bytes key = TRY(read_element_key(request, *elements));
  Bytes value(elements->value_size());
  TRY(elements->remove(key.data(), value.data()));
  TRY(request.client.write(attr.value, value));
  return Reply::success();
}

}  // namespace xb::broker
