// Our side's control plane: `race-load WORK ENTRIES INTERFACE` loads, fills and attaches a program.

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <net/if.h>

#include <algorithm>
#include <numeric>

#include "bench/client/route_writer.hpp"
#include "bench/racing/traffic.hpp"
#include "compat-tests/support/object.hpp"

namespace race {
namespace {

using compat::must, compat::Object, compat::outcome_of;

template <typename Key, typename Value>
void fill(int map, const std::vector<Key>& keys, const std::vector<Value>& values) {
  u32 count = keys.size();
  must(outcome_of(bpf_map_update_batch(map, keys.data(), values.data(), &count, nullptr)), "fill");
}

void fill_array(int map, u32 size, u32 (*value_at)(u32)) {
  std::vector<u32> keys(size);
  std::vector<u32> values(size);
  std::iota(keys.begin(), keys.end(), 0);
  std::transform(keys.begin(), keys.end(), values.begin(), value_at);
  fill(map, keys, values);
}

void add_port(int map, u32 ifindex) {
  must(outcome_of(bpf_map_update_elem(map, &ifindex, &ifindex, BPF_ANY)), "add the port");
}

void fill_balancer(const Object& object, u32 /*entries*/, u32 /*ifindex*/) {
  const u64 service =
      htonl(kServiceAddress) | u64{htons(kServicePort)} << 32 | u64{IPPROTO_TCP} << 48;
  fill<u64, u32>(object.map("services"), {service}, {0});
  fill_array(object.map("rings"), kRingSize, backend_at);
  fill_array(object.map("backends"), kBackends,
             [](u32 at) { return htonl(address_of_backend(at)); });
}

void fill_filter(const Object& object, u32 entries, u32 /*ifindex*/) {
  std::vector<u64> keys;
  std::vector<u32> verdicts;
  for (const Prefix& prefix : prefixes(entries)) {
    keys.push_back(prefix.length | u64{htonl(prefix.address)} << 32);
    verdicts.push_back(prefix.drops ? XDP_DROP : XDP_PASS);
  }
  fill(object.map("rules"), keys, verdicts);
}

void fill_router(const Object& object, u32 /*entries*/, u32 ifindex) {
  add_port(object.map("router_ports"), ifindex);
}

void fill_redirect(const Object& object, u32 /*entries*/, u32 ifindex) {
  add_port(object.map("ports"), ifindex);
}

struct Work {
  std::string name;
  const char* object;
  const char* program;
  const char* resized_map = nullptr;
  void (*fill)(const Object& object, u32 entries, u32 ifindex) = nullptr;
};

const Work kWorks[] = {
    {"swap", "../examples/mac_swap", "mac_swap"},
    {"counter", "racing/counter", "counter", "flows"},
    {"filter", "racing/filter", "filter", "rules", fill_filter},
    {"balancer", "../examples/balancer", "balancer", "connections", fill_balancer},
    {"router", "../examples/router", "router", nullptr, fill_router},
    {"redirect", "racing/redirect", "redirect"},
    {"redirect_map", "racing/redirect", "redirect_map", nullptr, fill_redirect},
};

void attach(const Work& work, u32 entries, u32 ifindex) {
  Object object = Object::open(work.object);
  if (work.resized_map != nullptr) {
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object.get(), work.resized_map), entries);
  }
  must(object.load_alone(work.program), "load");
  if (work.fill != nullptr) work.fill(object, entries, ifindex);
  must(outcome_of(bpf_xdp_attach(ifindex, object.program(work.program), 0, nullptr)), "attach");
}

void add_routes(u32 count) {
  bench::RouteWriter writer;
  for (const Prefix& prefix : prefixes(count)) {
    writer.add(prefix.address, prefix.length, kFirstGateway + prefix.gateway);
  }
  writer.flush();
}

}  // namespace
}  // namespace race

int main(int count, char** arguments) {
  using namespace race;
  if (count != 4) return 2;
  const std::string name = arguments[1];
  const u32 entries = std::stoul(arguments[2]);
  if (name == "routes") {
    add_routes(entries);
    return 0;
  }
  for (const Work& work : kWorks) {
    if (work.name != name) continue;
    attach(work, entries, ::if_nametoindex(arguments[3]));
    return 0;
  }
  return 2;
}
