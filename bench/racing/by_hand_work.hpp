#pragma once

#include <immintrin.h>
#include <rte_fib.h>
#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <rte_ip.h>
#include <rte_malloc.h>
#include <rte_mbuf.h>
#include <rte_udp.h>

#include <cstring>

#include "bench/racing/traffic.hpp"

// What the race's XDP programs do, as one would write it for DPDK. Each takes a burst, frees what
// it drops, moves the rest to the front and returns how many those are.
namespace race {

constexpr u32 kBurst = 64;

inline void require(bool done, const char* what) {
  if (!done) rte_exit(1, "cannot %s: %s\n", what, rte_strerror(rte_errno));
}

struct Flow {
  u32 source, destination, ports, protocol;
};

struct Spent {
  rte_mbuf* frames[kBurst];
  u32 count = 0;

  ~Spent() {
    if (count != 0) rte_pktmbuf_free_bulk(frames, count);
  }
};

inline rte_ipv4_hdr* ip_of(rte_mbuf* frame) {
  return rte_pktmbuf_mtod_offset(frame, rte_ipv4_hdr*, RTE_ETHER_HDR_LEN);
}

inline bool is_ipv4(rte_mbuf* frame) {
  return frame->data_len >= RTE_ETHER_HDR_LEN + sizeof(rte_ipv4_hdr) &&
         rte_pktmbuf_mtod(frame, rte_ether_hdr*)->ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
         ip_of(frame)->ihl >= 5;
}

inline bool parse_flow(rte_mbuf* frame, Flow& flow) {
  if (!is_ipv4(frame)) return false;
  const rte_ipv4_hdr* ip = ip_of(frame);
  const u32 length = rte_ipv4_hdr_len(ip);
  if ((ip->next_proto_id != IPPROTO_UDP && ip->next_proto_id != IPPROTO_TCP) ||
      (ip->fragment_offset & RTE_BE16(RTE_IPV4_HDR_OFFSET_MASK)) != 0 ||
      RTE_ETHER_HDR_LEN + length + sizeof(rte_udp_hdr) > frame->data_len) {
    return false;
  }
  flow = {ip->src_addr, ip->dst_addr, 0, ip->next_proto_id};
  std::memcpy(&flow.ports, reinterpret_cast<const u8*>(ip) + length, sizeof(flow.ports));
  return true;
}

// Keeps the frames for which `accept(frame, place)` holds.
template <typename Accept>
u32 sift(rte_mbuf** frames, u32 count, Spent& spent, Accept accept) {
  u32 kept = 0;
  for (u32 i = 0; i < count; ++i) {
    rte_mbuf* frame = frames[i];
    if (accept(frame, kept)) [[likely]] {
      frames[kept++] = frame;
    } else {
      spent.frames[spent.count++] = frame;
    }
  }
  return kept;
}

// It moves four bytes more than the addresses, unchanged.
inline void copy_macs_swapped(void* to, const void* from) {
  const __m128i order = _mm_setr_epi8(6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4, 5, 12, 13, 14, 15);
  _mm_storeu_si128(static_cast<__m128i*>(to),
                   _mm_shuffle_epi8(_mm_loadu_si128(static_cast<const __m128i*>(from)), order));
}

constexpr auto swap_all = [](rte_mbuf** frames, u32 count) {
  for (u32 i = 0; i < count; ++i) {
    void* start = rte_pktmbuf_mtod(frames[i], void*);
    copy_macs_swapped(start, start);
  }
  return count;
};

inline rte_hash* make_flow_table(u32 entries, int heap) {
  const rte_hash_parameters parameters{.name = "flows",
                                       .entries = entries,
                                       .key_len = sizeof(Flow),
                                       .hash_func = rte_hash_crc,
                                       .socket_id = heap};
  rte_hash* table = rte_hash_create(&parameters);
  require(table != nullptr, "make the flow table");
  return table;
}

// A burst's keys, hashed as they are parsed.
struct Keys {
  Flow flows[kBurst];
  const void* pointers[kBurst];
  hash_sig_t hashes[kBurst];

  bool read(rte_mbuf* frame, u32 place) {
    Flow flow;
    if (!parse_flow(frame, flow)) return false;
    const u64 addresses = flow.source | u64{flow.destination} << 32;
    const u64 rest = flow.ports | u64{flow.protocol} << 32;
    hashes[place] = _mm_crc32_u64(_mm_crc32_u64(0, addresses), rest);
    flows[place] = flow;
    pointers[place] = &flows[place];
    return true;
  }
};

class FlowCounter {
 public:
  FlowCounter(u32 entries, int heap)
      : table_(make_flow_table(entries, heap)),
        totals_(static_cast<Totals*>(rte_zmalloc_socket("", entries * sizeof(Totals), 0, heap))) {}

  u32 operator()(rte_mbuf** frames, u32 count) {
    Spent spent;
    Keys keys;
    count =
        sift(frames, count, spent, [&](rte_mbuf* frame, u32 at) { return keys.read(frame, at); });
    int32_t places[kBurst];
    if (count == 0) return 0;
    rte_hash_lookup_with_hash_bulk(table_, keys.pointers, keys.hashes, count, places);
    for (u32 i = 0; i < count; ++i) rte_prefetch0(&totals_[places[i]]);
    for (u32 i = 0; i < count; ++i) {
      if (places[i] < 0) [[unlikely]] {
        places[i] = rte_hash_add_key_with_hash(table_, keys.pointers[i], keys.hashes[i]);
        if (places[i] < 0) continue;
      }
      totals_[places[i]].packets += 1;
      totals_[places[i]].bytes += frames[i]->data_len;
    }
    return count;
  }

 private:
  struct Totals {
    u64 packets, bytes;
  };
  rte_hash* table_;
  Totals* totals_;
};

// One byte for each /24. Next hop 0 is no match.
template <typename NextHop>
rte_fib* make_fib(u32 entries, int heap, NextHop next_hop) {
  rte_fib_conf config{.type = RTE_FIB_DIR24_8, .max_routes = static_cast<int>(entries)};
  config.dir24_8 = {.nh_sz = RTE_FIB_DIR24_8_1B, .num_tbl8 = 64};
  rte_fib* fib = rte_fib_create("prefixes", heap, &config);
  require(fib != nullptr, "make the FIB");
  for (const Prefix& prefix : prefixes(entries)) {
    require(rte_fib_add(fib, prefix.address, prefix.length, next_hop(prefix)) == 0, "add a prefix");
  }
  return fib;
}

class PrefixFilter {
 public:
  PrefixFilter(u32 entries, int heap)
      : fib_(make_fib(entries, heap, [](const Prefix& prefix) { return prefix.drops ? 1 : 2; })) {}

  u32 operator()(rte_mbuf** frames, u32 count) {
    Spent spent;
    u32 sources[kBurst];
    count = sift(frames, count, spent, [&](rte_mbuf* frame, u32 at) {
      sources[at] = rte_be_to_cpu_32(ip_of(frame)->src_addr);
      return is_ipv4(frame);
    });
    u64 hops[kBurst];
    rte_fib_lookup_bulk(fib_, sources, hops, static_cast<int>(count));
    u32 kept = 0;
    u32 dropped = spent.count;
    // No branch, since none could be predicted.
    for (u32 i = 0; i < count; ++i) {
      const u32 drops = hops[i] == 1 ? 1 : 0;
      spent.frames[dropped] = frames[kept] = frames[i];
      dropped += drops;
      kept += 1 - drops;
    }
    spent.count = dropped;
    return kept;
  }

 private:
  rte_fib* fib_;
};

// It has the one service built in, and keeps no order of use, since its table never fills.
class Balancer {
 public:
  Balancer(u32 entries, int heap) : table_(make_flow_table(entries, heap)) {
    for (u32 at = 0; at < kRingSize; ++at) ring_.push_back(backend_at(at));
    for (u32 at = 0; at < kBackends; ++at) backends_[at] = rte_cpu_to_be_32(address_of_backend(at));
  }

  u32 operator()(rte_mbuf** frames, u32 count) {
    Spent spent;
    Keys keys;
    count = sift(frames, count, spent, [&](rte_mbuf* frame, u32 at) {
      const Flow& flow = keys.flows[at];
      return keys.read(frame, at) && flow.destination == RTE_BE32(kServiceAddress) &&
             flow.ports >> 16 == RTE_BE16(kServicePort) && flow.protocol == IPPROTO_TCP;
    });
    if (count == 0) return 0;
    u64 found = 0;
    void* chosen[kBurst];
    rte_hash_lookup_with_hash_bulk_data(table_, keys.pointers, keys.hashes, count, &found, chosen);
    for (u32 i = 0; i < count; ++i) {
      if ((found >> i & 1) == 0) [[unlikely]] {
        chosen[i] = reinterpret_cast<void*>(u64{ring_[spread(keys.flows[i]) % kRingSize]});
        rte_hash_add_key_with_hash_data(table_, keys.pointers[i], keys.hashes[i], chosen[i]);
      }
      encapsulate(frames[i], keys.flows[i], backends_[reinterpret_cast<u64>(chosen[i])]);
    }
    packets_ += count;
    return count;
  }

 private:
  static u32 spread(const Flow& flow) {
    u64 hash = (u64{flow.source} << 32 | flow.destination) * 0x9e3779b97f4a7c15;
    hash ^= (hash >> 32) ^ (flow.ports << 16 | flow.ports >> 16);
    return hash * 0x9e3779b97f4a7c15 >> 32;
  }

  void encapsulate(rte_mbuf* frame, const Flow& flow, u32 backend) {
    const u16 length = rte_be_to_cpu_16(ip_of(frame)->total_length);
    bytes_ += length;
    char* start = rte_pktmbuf_prepend(frame, sizeof(rte_ipv4_hdr));
    copy_macs_swapped(start, start + sizeof(rte_ipv4_hdr));
    const u32 first = 0x45 | u32{rte_cpu_to_be_16(length + sizeof(rte_ipv4_hdr))} << 16;
    const u32 third = 64 | IPPROTO_IPIP << 8;
    const u32 source = rte_cpu_to_be_32(0xac100000 | (flow.ports & 0xffff));
    u64 sum = u64{first} + third + source + backend;
    sum = (sum & 0xffff) + (sum >> 16 & 0xffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    const u32 outer[] = {first, 0, third | static_cast<u32>(~(sum + (sum >> 16)) << 16), source,
                         backend};
    std::memcpy(start + RTE_ETHER_HDR_LEN, outer, sizeof(outer));
  }

  rte_hash* table_;
  std::vector<u16> ring_;
  u32 backends_[kBackends];
  u64 packets_ = 0;
  u64 bytes_ = 0;
};

class Router {
 public:
  Router(u32 entries, int heap)
      : fib_(make_fib(entries, heap, [](const Prefix& prefix) { return 1 + prefix.gateway; })) {
    for (u8 at = 0; at < kGateways; ++at) hops_[1 + at] = {{2, 0, 0, 0, 1, at, 2, 0, 0, 0, 0, 1}};
  }

  u32 operator()(rte_mbuf** frames, u32 count) {
    Spent spent;
    u32 destinations[kBurst];
    count = sift(frames, count, spent, [&](rte_mbuf* frame, u32 at) {
      const rte_ipv4_hdr* ip = ip_of(frame);
      destinations[at] = rte_be_to_cpu_32(ip->dst_addr);
      return is_ipv4(frame) && ip->ihl == 5 && ip->time_to_live > 1;
    });
    u64 found[kBurst];
    rte_fib_lookup_bulk(fib_, destinations, found, static_cast<int>(count));
    const u64* next = found;
    return sift(frames, count, spent, [&](rte_mbuf* frame, u32 /*at*/) {
      const u64 hop = *next++;
      rte_ipv4_hdr* ip = ip_of(frame);
      if (hop == 0 || rte_be_to_cpu_16(ip->total_length) > hops_[hop].mtu) return false;
      std::memcpy(rte_pktmbuf_mtod(frame, void*), hops_[hop].addresses, sizeof(Hop::addresses));
      --ip->time_to_live;
      const u32 sum = ip->hdr_checksum + RTE_BE16(0x0100);
      ip->hdr_checksum = sum + (sum >> 16);
      return true;
    });
  }

 private:
  struct Hop {
    u8 addresses[12];
    u32 mtu = RTE_ETHER_MTU;
  };
  rte_fib* fib_;
  Hop hops_[1 + kGateways];
};

}  // namespace race
