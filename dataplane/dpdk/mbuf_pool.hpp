#pragma once

#include <rte_dev.h>
#include <rte_mbuf.h>

#include "dataplane/frames/packet.hpp"
#include "dataplane/workers/worker.hpp"

namespace xb::dataplane {

// Drivers leave only RTE_PKTMBUF_HEADROOM before a frame. The mbuf's private area lies just before
// its buffer, so we make it the rest of the headroom that XDP programs expect.
constexpr u32 kMbufPrivateSize = runtime::kXdpHeadroom;
// The size that drivers are tuned for.
constexpr u32 kMbufFrameSpace = RTE_MBUF_DEFAULT_DATAROOM;

// A pool for each worker, below 4 GiB and on the worker's NUMA node, that `devices` can reach by
// DMA. They last as long as the process.
Result<std::vector<rte_mempool*>> create_mbuf_pools(const Workers& workers, u32 mbufs_each,
                                                    const std::vector<rte_device*>& devices);

}  // namespace xb::dataplane
