#!/usr/bin/env python3
"""Scans simulated fat trees with `weft topo` and ibnetdiscover in turn, and prints the medians.

  WEFT_BUILD=build/release tests/mgmt/benchmark.py [ROUNDS]
"""
import re
import sys
from statistics import median

from simulator import FatTree, Subnet, weft

TREES = [(64, 0), (64, 5), (64, 10), (64, 20)]
COMMANDS = {
    "weft topo": [weft(), "topo", "scan", "--format", "ibnetdiscover", "--progress"],
    "ibnetdiscover": ["ibnetdiscover", "-m"],
}


def measure(subnet, command):
    """Requests, CPU seconds, peak MiB, and the lines that are no comments."""
    # time itself must not load the simulator's shim, whose start would count too.
    result = subnet.run("sh", "-c", 'shim=$LD_PRELOAD; unset LD_PRELOAD; '
                        'exec time -f "%U %S %M" env LD_PRELOAD=$shim "$@"', "sh", *command)
    result.check_returncode()
    user, system, kibibytes = map(float, result.stderr.splitlines()[-1].split())
    requests = re.findall(r"(?:MADs used:|requests) (\d+)", result.stdout + result.stderr)[-1]
    lines = sorted(line for line in result.stdout.splitlines() if not line.startswith("#"))
    return int(requests), user + system, kibibytes / 1024, lines


def main(rounds):
    print("| Hosts | Program | Requests | CPU seconds | Peak MiB |\n|---|---|---|---|---|")
    for radix, pods in TREES:
        tree = FatTree(radix, pods)
        hosts = sum(not node.is_switch for node in tree.nodes.values())
        runs = {name: [] for name in COMMANDS}
        with Subnet(tree.text()) as subnet:
            for _ in range(rounds):
                results = [measure(subnet, command) for command in COMMANDS.values()]
                if results[0][3] != results[1][3]:
                    sys.exit("the two programs disagree")
                for name, result in zip(COMMANDS, results):
                    runs[name].append(result[:3])
        for name, results in runs.items():
            requests, seconds, memory = map(median, zip(*results))
            times = [result[1] for result in results]
            print(f"| {hosts:,} | `{name}` | {requests:,.0f} | {seconds:.2f} ({min(times):.2f} to "
                  f"{max(times):.2f}) | {memory:.1f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
