#!/usr/bin/env python3
"""Fat trees, ibsim with opensm, and what else the tests of `weft topo` share.

ibsim and its clients talk over abstract unix sockets, and write only in a temporary folder.
"""
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

DEADLINE = 120
SAMPLES = Path(__file__).resolve().parent / "samples"
os.environ["PATH"] += ":/usr/sbin"


def run(*command, **options):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          errors="replace", timeout=DEADLINE, **options)


def weft():
    return Path(os.environ["WEFT_BUILD"]).resolve() / "tools/weft"


def wait_until(what, condition):
    end = time.monotonic() + DEADLINE
    while not condition():
        if time.monotonic() > end:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


def run_tests():
    result = unittest.main(exit=False).result
    # A test may fail in several of its subtests.
    failed = len({getattr(test, "test_case", test).id()
                  for test, _ in result.failures + result.errors})
    for test, reason in result.skipped:
        print(f"skipped {test.id()}: {reason}")
    skipped = len(result.skipped)
    print(f"{result.testsRun - failed - skipped} passed, {failed} failed, {skipped} skipped")
    sys.exit(failed != 0)


class Node:
    def __init__(self, kind, number, description, ports, lid):
        # ibsim gives an adapter's port the node's GUID plus one.
        self.guid = 0x2C90300000000 + 2 * number if kind == "H" else 0x2C90400000000 + number
        self.name = f"{kind}-{self.guid:016x}"
        self.description, self.ports, self.lid = description, ports, lid
        self.is_switch = kind == "S"
        self.cables = []  # [far node, far port, rate] or None, from port 1 on

    def links(self):
        return {port: cable for port, cable in enumerate(self.cables, 1) if cable}

    def record(self):
        heading = f'{self.ports} "{self.name}"\t# "{self.description}"'
        lines = ["", "vendid=0x2c9", f"devid={0xd2f0 if self.is_switch else 0x101b:#x}",
                 f"sysimgguid={self.guid:#x}"]
        if self.is_switch:
            lines += [f"switchguid={self.guid:#x}({self.guid:x})",
                      f"Switch\t{heading} enhanced port 0 lid {self.lid} lmc 0"]
        else:
            lines += [f"caguid={self.guid:#x}", f"Ca\t{heading}"]
        for port, (far, far_port, rate) in self.links().items():
            guid, own = "", ""
            if not self.is_switch:
                guid, own = f"({self.guid + port:x})", f"lid {self.lid} lmc 0 "
            lines.append(f'[{port}]{guid}\t"{far.name}"[{far_port}]\t'
                         f'# {own}"{far.description}" lid {far.lid} {rate}')
        return "\n".join(lines) + "\n"


class FatTree:
    """Two levels of `radix` leaves, or three levels with `pods` pods. Clients run on host00000."""

    def __init__(self, radix, pods=0):
        self.radix, self.nodes = radix, {}
        half = radix // 2
        if not pods:
            self.add_pod("", radix)
            return
        spines = [self.add_pod(f"pod{pod:02}-", half) for pod in range(pods)]
        parallel = max(n for n in range(1, half + 1) if half % n == 0 and n * pods <= radix)
        for plane in range(half):
            for number in range(half // parallel):
                core = self.add("S", f"core{plane:02}-{number:02}")
                for pod in spines * parallel:
                    self.connect(pod[plane], core)

    def add(self, kind, description):
        count = len(self.nodes)
        node = Node(kind, count, description, self.radix if kind == "S" else 1, count + 1)
        self.nodes[description.split()[0]] = node
        return node

    def add_pod(self, prefix, size):
        leaves = []
        for number in range(size):
            first = sum(not node.is_switch for node in self.nodes.values())
            hosts = [self.add("H", f"host{first + i:05} mlx5_0") for i in range(self.radix // 2)]
            leaves.append(self.add("S", f"{prefix}leaf{number:02}"))
            for host in hosts:
                self.connect(leaves[-1], host)
        spines = [self.add("S", f"{prefix}spine{i:02}") for i in range(self.radix // 2)]
        for leaf in leaves:
            for spine in spines:
                self.connect(leaf, spine)
        return spines

    @staticmethod
    def connect(a, b):
        a.cables.append([b, len(b.cables) + 1, "4xHDR"])
        b.cables.append([a, len(a.cables), "4xHDR"])

    def set_rate(self, name, port, rate):
        cable = self.nodes[name].cables[port - 1]
        cable[2] = cable[0].cables[cable[1] - 1][2] = rate

    def pull(self, name, port):
        far, far_port, _ = self.nodes[name].cables[port - 1]
        self.nodes[name].cables[port - 1] = far.cables[far_port - 1] = None

    def kill(self, name):
        for port in self.nodes[name].links():
            self.pull(name, port)

    def text(self):
        """As in a scan, a node without a cable is not there."""
        return "".join(node.record() for node in self.nodes.values() if node.links())


class Subnet:
    """A running ibsim, for a `with` statement."""

    def __init__(self, text):
        self.directory = tempfile.TemporaryDirectory()
        self.folder = Path(self.directory.name)
        (self.folder / "subnet.net").write_text(text)
        self.nodes = len(re.findall(r"^(Switch|Ca|Hca|Rt)\s", text, re.M))
        self.switches = len(re.findall(r"^Switch\s", text, re.M))
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("IBSIM_")}
        self.environment.update(IBSIM_SOCKNAME=f"weft-{self.folder.name}",
                                OSM_CACHE_DIR=str(self.folder), OSM_TMP_DIR=str(self.folder))
        self.processes = []

    def __enter__(self):
        socket = f"@{self.environment['IBSIM_SOCKNAME']}:ctl"
        simulator = self.start("ibsim", "-s", "-N", self.nodes + 1, "-S", self.switches + 1,
                               "-P", 2 * self.nodes + 65 * self.switches, "subnet.net")
        try:
            wait_until("ibsim", lambda: simulator.poll() is not None
                       or socket in Path("/proc/net/unix").read_text())
            if simulator.poll() is not None:
                raise RuntimeError((self.folder / "ibsim.log").read_text())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *failure):
        for process in reversed(self.processes):
            process.kill()
            process.communicate(timeout=DEADLINE)
        self.directory.cleanup()

    def start(self, *command):
        with open(self.folder / f"{command[0]}.log", "w") as log:
            self.processes.append(subprocess.Popen(
                [str(word) for word in command], cwd=self.folder, env=self.environment,
                stdin=subprocess.PIPE, stdout=log, stderr=log))
        return self.processes[-1]

    def start_manager(self):
        manager = self.start("ibsim-run", "opensm", "-s", "0", "-d2", "-f", "opensm.log")
        log = self.folder / "opensm.log"
        wait_until("opensm", lambda: log.exists() and "SUBNET UP" in log.read_text())
        return manager

    def inject(self, command, has_happened):
        self.processes[0].stdin.write(command.encode() + b"\n")
        self.processes[0].stdin.flush()
        wait_until(command, has_happened)

    def run(self, *command):
        return run("ibsim-run", *command, cwd=self.folder, env=self.environment)

    def topo(self, command, *arguments):
        """With a timeout that a busy machine does not reach: ibsim reports each loss at once."""
        return self.run(weft(), "topo", command, "-t", 20000, *arguments)
