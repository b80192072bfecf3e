#pragma once

#include "runtime/maps/lru.hpp"

// Gets the CPUs of an LRU map their vacant elements, by evicting if need be, and takes them back.
namespace xb::runtime::lru {

// For the holder of the CPU's lock. False if the CPU is left without a vacant element.
bool make_room(const hash::Table& table, u32 cpu);
// The same for the holder of `AllCpus`, when all elements are in the CPUs' batches.
bool steal(const hash::Table& table, u32 cpu);

// For an entry that the caller has taken out of the table. The caller holds no lock.
void forget(const hash::Table& table, const hash::Entry& entry);

}  // namespace xb::runtime::lru
