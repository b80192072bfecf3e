#include "compat-tests/helpers/probe.hpp"

namespace compat {
namespace {

Probe printer(const std::string& program, std::string_view format) {
  std::array<char, 128> padded{};
  format.copy(padded.data(), padded.size() - 1);
  Object object = Object::open("text");
  object.preset("format", padded);
  return {std::move(object), program};
}

std::string printed(const exchange& io) { return reinterpret_cast<const char*>(io.first); }

}  // namespace

TEST_CASE("strncmp compares unsigned bytes and gives their order only") {
  Probe probe("text", "compare");
  const auto order = [&](std::string_view text, i64 size) {
    probe.set_first(text);
    return probe.run({size}).results[0];
  };
  CHECK(order("GET /", 16) == 0);
  CHECK(order("GET /index", 5) == 0);
  CHECK(order("GET /index", 6) == 1);
  CHECK(order("GET", 5) == -1);
  CHECK(order("AET /", 5) == -1);
  CHECK(order("\xff", 1) == 1);
}

TEST_CASE("strtol and strtoul read what the kernel reads") {
  COMPARE_WITH_LINUX(6, 12);
  Transcript transcript;
  Probe probe("text", "parse");
  probe.set_first(" -0x1fg");
  CHECK(probe.run({7, 0}).results[2] == -31);
  for (const std::string& text : std::vector<std::string>{"0",
                                                          "-0",
                                                          "17",
                                                          "017",
                                                          "019",
                                                          "0x",
                                                          "0xg",
                                                          "0X1f",
                                                          "+1",
                                                          "--1",
                                                          "-",
                                                          " ",
                                                          "\t\n\xa0 5 ",
                                                          "9223372036854775807",
                                                          "9223372036854775808",
                                                          "-9223372036854775808",
                                                          "-9223372036854775809",
                                                          "18446744073709551615",
                                                          "18446744073709551616",
                                                          "0xffffffffffffffff",
                                                          "0x10000000000000000",
                                                          std::string(70, '0') + "1"}) {
    probe.set_first(text);
    const auto size = static_cast<i64>(text.size());
    for (const i64 base : {0, 2, 8, 10, 16, 32 + 10}) probe.compare(transcript, {size, base});
    probe.compare(transcript, {1, 0});
  }
}

TEST_CASE("snprintf formats numbers as the kernel does") {
  Transcript transcript;
  CHECK(printed(printer("print_numbers", "%d|%5u|%-4x|%%").run({64, 26})) == "26|   26|1a  |%");
  for (const char* format :
       {"%i %u %x %X %ld %lu %lld %llx|%c|%3c|%-3c|",
        "%+d|% d|%+ d|%+u|%05d|%-05d|%+06d|%020llx|%1d|%300d", "%px|%20px|%-4px|"}) {
    Probe probe = printer("print_numbers", format);
    for (const i64 value : {0L, 65L, -1L, kIntMin, 0x1234'5678'9abc'def0L, i64{1} << 63}) {
      for (const i64 size : {0, 1, 10, TEXT_SIZE}) probe.compare(transcript, {size, value});
    }
  }
}

TEST_CASE("snprintf formats strings and addresses, and survives a bad pointer") {
  Transcript transcript;
  for (const char* format : {"%s|%10s|%-10s|%pks|%010s.", "%pI4 %pi4 %pI6 %pi6 %20pI4|", "%s %d"}) {
    Probe probe = printer("print_memory", format);
    for (const size_t length : {0, 3, 126, 507, 508, 600}) {
      // The last format's number would be an address, unless the string leaves it no room.
      if (format == std::string("%s %d") && length < 508) continue;
      probe.second = Bytes(length, 'x');
      probe.compare(transcript, {TEXT_SIZE, 0});
    }
    probe.compare(transcript, {TEXT_SIZE, 1});
  }
}

TEST_CASE("trace_printk refuses a bad format, and otherwise gives the length") {
  Transcript transcript;
  Probe probe("text", "trace");
  probe.second = {};
  for (const std::string format : {"", "%d %d %d", "%d %d %d %d", "%", "%q", "%.3d", "%hd", "%llld",
                                   "%sx", "%pM", "%pI", "\x01", "\t\n", "%2000d"}) {
    probe.set_first(format);
    const auto size = static_cast<i64>(format.size());
    for (const i64 argument_bytes : {0, 7, 32, 96, 104}) {
      probe.compare(transcript, {size + 1, argument_bytes});
    }
    if (size > 0) CHECK(probe.run({size, 32}).results[0] == -EINVAL);
  }
}

TEST_CASE("probe_read_kernel copies the program's own memory, and zeroes on a fault") {
  Transcript transcript;
  Probe probe("text", "probe_read");
  probe.second = Bytes(300, 'x');
  CHECK(probe.run({512, 0}).results[1] == 301);
  for (const i64 size : {0, 1, 300, 301, 512}) {
    for (const i64 faults : {0, 1}) probe.compare(transcript, {size, faults});
  }
}

}  // namespace compat
