#include "dataplane/dpdk/eal.hpp"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_pci.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>

#include "base/files.hpp"

namespace xb::dataplane {
namespace {

std::string name_of_device(const std::string& device) { return device.substr(0, device.find(',')); }

// Its address in full, as sysfs spells it.
std::optional<std::string> pci_address_of(const std::string& device) {
  rte_pci_addr address{};
  if (rte_pci_addr_parse(name_of_device(device).c_str(), &address) != 0) return std::nullopt;
  char text[PCI_PRI_STR_SIZE];
  rte_pci_device_name(&address, text, sizeof(text));
  return text;
}

// Those of net_bonding, which DPDK has called members since 23.11.
std::vector<std::string> with_its_slaves(const std::string& device) {
  std::vector<std::string> devices{device};
  for (const std::string_view key : {",slave=", ",member="}) {
    for (size_t at = device.find(key); at != std::string::npos; at = device.find(key, at + 1)) {
      devices.push_back(name_of_device(device.substr(at + key.size())));
    }
  }
  return devices;
}

bool has_free_hugepages() {
  const std::array sizes_in_kib{2048, 1048576};
  return std::any_of(sizes_in_kib.begin(), sizes_in_kib.end(), [](int size) {
    const auto path = fmt::format("/sys/kernel/mm/hugepages/hugepages-{}kB/free_hugepages", size);
    return read_file(path).value_or("0\n") != "0\n";
  });
}

Result<std::vector<std::string>> eal_arguments_for(const protocol::Settings& settings) {
  std::vector<std::string> arguments{"xdp-broker", "--no-telemetry", "--log-level=warning"};
  bool has_pci = false;
  for (const protocol::DpdkPortSetting& port : settings.ports) {
    for (const std::string& device : with_its_slaves(port.device)) {
      const std::optional<std::string> address = pci_address_of(device);
      if (!address) continue;
      if (::access(("/sys/bus/pci/devices/" + *address).c_str(), F_OK) != 0) {
        return fail(ENODEV, "{}: there is no PCI device {}; `dpdk-devbind.py --status` lists them",
                    port.name, *address);
      }
      arguments.insert(arguments.end(), {"-a", device});
      has_pci = true;
    }
  }
  if (!has_pci) arguments.emplace_back("--no-pci");

  const std::vector<std::string>& extra = settings.eal_arguments;
  const auto is_given = [&](std::string_view option) {
    return std::any_of(extra.begin(), extra.end(),
                       [&](const std::string& argument) { return argument.starts_with(option); });
  };
  // With -l, the CPU's number would have to be below DPDK's limit on lcores.
  if (!is_given("-l") && !is_given("-c") && !is_given("--lcores")) {
    arguments.push_back(fmt::format("--lcores=0@{}", ::sched_getcpu()));
  }
  const bool hugepages = !is_given("--no-huge") && (has_pci || is_given("--in-memory") ||
                                                    is_given("--huge") || is_given("--socket-mem"));
  if (hugepages && !has_free_hugepages()) {
    return fail(ENOMEM,
                "DPDK needs hugepages for this device and none are free; reserve some with "
                "`sysctl vm.nr_hugepages=256`");
  }
  if (hugepages) {
    arguments.emplace_back("--in-memory");
  } else {
    arguments.insert(arguments.end(), {"--no-huge", "--no-shconf", "--iova-mode=va", "-m", "128"});
  }
  arguments.insert(arguments.end(), extra.begin(), extra.end());
  return arguments;
}

bool is_abandoned_socket(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  // A datagram socket cannot disturb a listener: that answers with EPROTOTYPE.
  const Fd probe(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ::connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 &&
         errno == ECONNREFUSED;
}

// memif and vhost refuse to listen where a dataplane that was killed has left its socket.
void remove_stale_sockets(const std::string& device) {
  for (const std::string_view key : {",socket=/", ",iface=/"}) {
    const size_t found = device.find(key);
    if (found == std::string::npos) continue;
    const size_t start = found + key.size() - 1;
    const std::string path = device.substr(start, device.find(',', start) - start);
    if (is_abandoned_socket(path)) ::unlink(path.c_str());
  }
}

std::optional<u16> find_device(const std::string& name) {
  rte_dev_iterator matches{};
  if (rte_eth_iterator_init(&matches, name.c_str()) != 0) return std::nullopt;
  const u16 id = rte_eth_iterator_next(&matches);
  if (id == RTE_MAX_ETHPORTS) return std::nullopt;
  rte_eth_iterator_cleanup(&matches);
  return id;
}

}  // namespace

Result<> dpdk_checked(int returned, const char* what) {
  if (returned < 0) return fail(-returned, "{}: {}", what, rte_strerror(-returned));
  return {};
}

Result<> start_eal(const protocol::Settings& settings) {
  // DPDK keeps pointers into its arguments.
  static std::vector<std::string> arguments;
  arguments = TRY(eal_arguments_for(settings));
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  rte_openlog_stream(stderr);
  // DPDK pins the calling thread, and every thread that we start later would inherit that.
  cpu_set_t allowed;
  TRY(checked(::sched_getaffinity(0, sizeof(allowed), &allowed), "sched_getaffinity"));
  if (rte_eal_init(static_cast<int>(arguments.size()), argv.data()) < 0) {
    return fail(EINVAL, "DPDK did not start ({}); see its messages above, and check --eal-arg",
                rte_strerror(rte_errno));
  }
  TRY(checked(::sched_setaffinity(0, sizeof(allowed), &allowed), "sched_setaffinity"));
  return {};
}

Result<u16> probe_device(const protocol::DpdkPortSetting& port) {
  if (const std::optional<std::string> address = pci_address_of(port.device)) {
    if (const std::optional<u16> id = find_device(*address)) return *id;
    return fail(ENODEV,
                "DPDK cannot drive {0}; bind it with `dpdk-devbind.py --bind vfio-pci {0}`, and "
                "install its librte-net-* driver package",
                *address);
  }
  const std::string name = name_of_device(port.device);
  if (!find_device(name)) {
    remove_stale_sockets(port.device);
    rte_dev_probe(port.device.c_str());
  }
  if (const std::optional<u16> id = find_device(name)) return *id;
  return fail(ENODEV,
              "DPDK cannot open the device `{}`; give a PCI address or a virtual device such as "
              "net_null0, with valid arguments, and install its librte-net-* driver package",
              port.device);
}

}  // namespace xb::dataplane
