"""Measures the dataplane's ports beside testpmd and the kernel's XDP, with 64-byte frames."""

import argparse

import dpdk
import many
import pages
import restarts
import swaps
import veth

PARTS = {
    "dpdk": dpdk.forwarding_table,
    "workers": dpdk.scaling_table,
    "stack": dpdk.stack_table,
    "veth": veth.rates_table,
    "latency": veth.latency_table,
    "cpu": veth.cpu_table,
    "swaps": swaps.swaps_table,
    "restarts": restarts.pauses_table,
    "many": many.times_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/dataplane", description=__doc__, epilog=f"Parts: {', '.join(PARTS)}."
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="(all)")
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement (2)")
    parser.add_argument("--write-docs", action="store_true", help="update the tables in docs/")
    options = parser.parse_args()
    for name in set(options.parts) - set(PARTS):
        parser.error(f"no part is named {name}")

    print(pages.describe_machine())
    for name in options.parts or PARTS:
        table = PARTS[name](options.seconds)
        print(table, flush=True)
        if options.write_docs:
            pages.replace_section(name, table)


if __name__ == "__main__":
    main()
