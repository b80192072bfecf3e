#include "compat-tests/helpers/probe.hpp"

#include <algorithm>
#include <cstring>
#include <random>

namespace compat {
namespace {

u64 digest(ByteView bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

Bytes noise(size_t size, u64 stream) {
  std::mt19937_64 random(seed() + stream);
  Bytes bytes(xb::round_up(size, sizeof(u64)));
  for (size_t at = 0; at < size; at += sizeof(u64)) {
    const u64 word = random();
    std::memcpy(&bytes[at], &word, sizeof(word));
  }
  bytes.resize(size);
  return bytes;
}

Probe::Probe(const std::string& object, const std::string& program)
    : Probe(Object::open(object), program) {}

Probe::Probe(Object object, const std::string& program)
    : name_(program), object_(std::move(object)) {
  must(object_.load_alone(name_), "load " + name_);
}

const exchange& Probe::run(const std::vector<i64>& args, const RunSpec& spec) {
  io_ = {};
  std::copy(args.begin(), args.end(), io_.args);
  std::copy(first.begin(), first.end(), io_.first);
  std::copy(second.begin(), second.end(), io_.second);
  object_.write("io", io_);
  run_ = test_run(object_.program(name_), spec);
  io_ = object_.read<exchange>("io");
  return io_;
}

const exchange& Probe::compare(Transcript& transcript, const std::vector<i64>& args,
                               const RunSpec& spec) {
  run(args, spec);
  std::string call = name_ + " over " + std::to_string(spec.data.size()) + " bytes with";
  for (const i64 argument : args) call += " " + std::to_string(argument);
  std::string results;
  for (const i64 result : io_.results) results += std::to_string(result) + " ";

  transcript.observe(call, run_);
  transcript.observe(call + ": return value", run_.retval);
  transcript.observe(call + ": results", results);
  transcript.observe(call + ": context", run_.context);
  transcript.observe(call + ": length", run_.data.size());
  transcript.observe(call + ": frame", digest(run_.data));
  transcript.observe(call + ": start of first", ByteView(io_.first, 64));
  transcript.observe(call + ": first", digest(io_.first));
  transcript.observe(call + ": second", digest(io_.second));
  return io_;
}

}  // namespace compat
