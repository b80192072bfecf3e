#pragma once

#include "broker/store/store.hpp"

// Native objects in the store. Each job has two: one for the CPU that compiled it, and one for any
// x86-64 CPU.
namespace xb::broker {

Result<> store_code(const Store& store, const protocol::CompileJob& job, Tuning tuning,
                    ByteView object);

// The best object for the job that a CPU with these flags can run. Fails with the reason.
Result<Bytes> find_stored_code(const Store& store, const protocol::CompileJob& job,
                               const std::vector<std::string>& cpu_flags);

// This CPU's flags in /proc/cpuinfo, as far as they name instructions that compiled code may use.
const std::vector<std::string>& instruction_set_flags();

}  // namespace xb::broker
