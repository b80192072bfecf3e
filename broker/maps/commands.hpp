#pragma once

#include "broker/bpf/request.hpp"

namespace xb::broker {

class Map;

Result<Reply> create_map(Request& request);
Result<Reply> freeze_map(Request& request);
Result<Reply> get_map_info(Request& request, const Map& map);

Result<Reply> lookup_element(Request& request);
Result<Reply> update_element(Request& request);
Result<Reply> delete_element(Request& request);
Result<Reply> get_next_key(Request& request);
Result<Reply> lookup_and_delete_element(Request& request);

Result<Reply> lookup_batch(Request& request);
Result<Reply> lookup_and_delete_batch(Request& request);
Result<Reply> update_batch(Request& request);
Result<Reply> delete_batch(Request& request);

}  // namespace xb::broker
