#include "broker/maps/free_memory.hpp"

#include <filesystem>
#include <fstream>

#include "base/scope_guard.hpp"
#include "base/versions/catch.hpp"

namespace xb::broker {

TEST_CASE("free memory is the least that the host and each enclosing cgroup have") {
  std::string root = std::filesystem::temp_directory_path() / "free-memory-XXXXXX";
  REQUIRE(::mkdtemp(root.data()) != nullptr);
  const ScopeGuard remove([&] { std::filesystem::remove_all(root); });
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
    std::ofstream(root + name) << text;
  };

  CHECK_FALSE(free_memory(root));
  write("/proc/meminfo", "MemTotal:   90 kB\nMemAvailable:   10 kB\n");
  CHECK(free_memory(root).value() == 10240);

  SECTION("cgroup v2") {
    write("/proc/self/cgroup", "0::/pod/broker\n");
    write("/sys/fs/cgroup/pod/broker/memory.max", "max\n");
    CHECK(free_memory(root).value() == 10240);
    write("/sys/fs/cgroup/pod/memory.max", "5000\n");
    write("/sys/fs/cgroup/pod/memory.current", "3000\n");
    write("/sys/fs/cgroup/pod/memory.stat", "anon 2500\ninactive_file 500\n");
    CHECK(free_memory(root).value() == 2500);
    write("/sys/fs/cgroup/pod/memory.current", "6000\n");
    CHECK(free_memory(root).value() == 0);
  }

  SECTION("cgroup v1, in a container that sees its own as the root") {
    write("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1\n");
    write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n");
    write("/sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
    CHECK(free_memory(root).value() == 3000);
  }
}

}  // namespace xb::broker
