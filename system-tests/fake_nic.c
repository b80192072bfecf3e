// Preloaded, this makes a virtual device of DPDK's behave as the driver that FAKE_NIC names does in
// DPDK 22.11. It reports on stderr, which is the broker's log.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rte_ethdev.h>
#include <rte_timer.h>
#include <sched.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool is(const char* driver) { return strcmp(getenv("FAKE_NIC"), driver) == 0; }

int rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info* info) {
  const int result = REAL(rte_eth_dev_info_get)(port, info);
  info->driver_name = getenv("FAKE_NIC");
  return result;
}

// mlx5 stops receiving for a change, and needs CAP_NET_RAW to go on. It does not always say so.
// ice takes new rings from DPDK's heap, which only a privileged process can grow.
static int change(uint16_t port, const char* what, unsigned value) {
  if (geteuid() == 0) {
    fprintf(stderr, "fake NIC: %s %u\n", what, value);
  } else if (is("mlx5_pci")) {
    rte_eth_dev_stop(port);
  } else if (is("net_ice")) {
    return -ENOMEM;
  }
  return 0;
}

int rte_eth_dev_set_mtu(uint16_t port, uint16_t mtu) { return change(port, "MTU", mtu); }

int rte_eth_dev_default_mac_addr_set(uint16_t port, struct rte_ether_addr* address) {
  return change(port, "address ending in", address->addr_bytes[5]);
}

int rte_eth_promiscuous_enable(uint16_t port) { return change(port, "promiscuous", 1); }

// For frames that span buffers, bnxt fills a further ring of four times the size.
int rte_eth_rx_queue_setup(uint16_t port, uint16_t queue, uint16_t size, unsigned node,
                           const struct rte_eth_rxconf* config, struct rte_mempool* pool) {
  for (int taken = 0; is("net_bnxt") && taken < 5 * size; ++taken) {
    if (rte_pktmbuf_alloc(pool) == NULL) return -ENOMEM;
  }
  return REAL(rte_eth_rx_queue_setup)(port, queue, size, node, config, pool);
}

// ENA's watchdog is a timer that the application must run. Here the device has failed once the file
// FAKE_FAILURE exists, and a reset removes that.
static struct {
  struct rte_timer timer;
  uint16_t port;
  rte_eth_dev_cb_fn tell;
  void* argument;
} watchdog;

static void check_device(struct rte_timer* timer, void* unused) {
  if (access(getenv("FAKE_FAILURE"), F_OK) != 0) return;
  watchdog.tell(watchdog.port, RTE_ETH_EVENT_INTR_RESET, watchdog.argument, NULL);
}

int rte_eth_dev_callback_register(uint16_t port, enum rte_eth_event_type event,
                                  rte_eth_dev_cb_fn tell, void* argument) {
  if (!is("net_ena") || event != RTE_ETH_EVENT_INTR_RESET) return 0;
  unlink(getenv("FAKE_FAILURE"));
  watchdog.port = port;
  watchdog.tell = tell;
  watchdog.argument = argument;
  rte_timer_subsystem_init();
  return rte_timer_reset(&watchdog.timer, rte_get_timer_hz() / 100, PERIODICAL, rte_lcore_id(),
                         check_device, NULL);
}

// As on a host with so many CPUs: no lcore may have that number, though one may run there.
int sched_getcpu(void) { return RTE_MAX_LCORE + 2; }

int rte_eal_init(int count, char** arguments) {
  static char lcores[32];
  snprintf(lcores, sizeof(lcores), "--lcores=0@%d", REAL(sched_getcpu)());
  for (int index = 0; index < count; ++index) {
    if (strncmp(arguments[index], lcores, strlen("--lcores=0@")) == 0) arguments[index] = lcores;
  }
  return REAL(rte_eal_init)(count, arguments);
}
