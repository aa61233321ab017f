#!/usr/bin/env python3
"""`weft topo` on ibsim, beside infiniband-diags."""
import csv
import json
import os
import re
import signal
import tempfile
import unittest
from pathlib import Path

from simulator import DEADLINE, SAMPLES, FatTree, Subnet, run, run_tests, wait_until, weft


def essential_lines(text):
    return sorted(line for line in text.splitlines() if line and not line.startswith("#"))


class LiveCase(unittest.TestCase):
    def start(self, tree, manager=True):
        self.tree = tree
        self.subnet = self.enterContext(Subnet(tree.text()))
        if manager:
            self.manager = self.subnet.start_manager()

    def topo(self, status, *arguments):
        result = self.subnet.topo(*arguments)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def findings(self, *arguments):
        """Without the GUIDs and quotes."""
        found = json.loads(self.topo(1, *arguments, "--json").stdout)["findings"]
        return [re.sub(r' \(0x\w+\)|"', "", f"{each['kind']}: {each['message']}") for each in found]

    def answers(self, *query):
        return self.subnet.run("smpquery", "-D", *query).returncode == 0


class Agreement(LiveCase):
    def check_against_diags(self, tree, pairs):
        self.start(tree)
        ours = self.topo(0, "scan", "--format", "ibnetdiscover", "--progress")
        theirs = self.subnet.run("ibnetdiscover", "-m").stdout
        self.assertEqual(essential_lines(ours.stdout), essential_lines(theirs))
        with Subnet(ours.stdout) as copy:
            self.assertEqual(essential_lines(copy.run("ibnetdiscover").stdout),
                             essential_lines(theirs))
        self.assertLess(int(re.findall(r"requests (\d+)", ours.stderr)[-1]),
                        int(re.search(r"MADs used: (\d+)", theirs)[1]))
        for command in ("ibnetdiscover", "ibnetdiscover -s -p", "ibnetdiscover -g -f",
                        "iblinkinfo", "iblinkinfo -l -p"):
            saved = self.subnet.folder / "saved.txt"
            saved.write_text(self.subnet.run(*command.split()).stdout)
            self.assertEqual(self.topo(0, "diff", saved).stdout, "No differences.\n")
        for source, destination in pairs:
            self.check_path(source, destination)

    def check_path(self, source, destination):
        lids = [self.tree.nodes[name].lid for name in (source, destination)]
        theirs = re.findall(r'^\[(\d+)\] -> .*\[(\d+)\] lid \S+ "(.*)"',
                            self.subnet.run("ibtracert", *lids).stdout, re.M)
        ours = re.findall(r'port (\d+) to "(.*)" \(\w+\) port (\d+)',
                          self.topo(0, "path", source, destination).stdout)
        self.assertGreater(len(theirs), 1)
        self.assertEqual([(out, into, name) for out, name, into in ours], theirs)

    def test_two_levels(self):
        tree = FatTree(14)
        for port, rate in enumerate(["1xSDR", "4xDDR", "4xQDR", "4xFDR10", "4xFDR", "2xEDR"], 1):
            tree.set_rate("leaf03", port, rate)
        self.check_against_diags(tree, [("host00000", "host00001"), ("host00097", "host00000"),
                                        ("host00022", "host00064"), ("host00010", "spine03")])

    def test_file_written_by_hand(self):
        file = SAMPLES / "by-hand.net"
        self.subnet = self.enterContext(Subnet(file.read_text()))
        self.assertEqual(self.topo(0, "diff", file).stdout, "No differences.\n")

    def test_three_levels(self):
        self.check_against_diags(FatTree(8, pods=4), [
            ("host00000", "host00063"), ("host00040", "host00017"), ("host00020", "host00029")])
        self.assertEqual(self.topo(0, "check").stdout, "No problems found.\n")


class Faults(LiveCase):
    def test_loss(self):
        self.start(FatTree(14), manager=False)
        self.subnet.inject(f'Error "{self.tree.nodes["leaf01"].name}" 100 21',
                           lambda: not self.answers("portinfo", "0,1,8,2", 1))
        scan = self.topo(1, "scan", "--output", "partial.json")
        self.assertIn("21 switches, 98 adapters, 196 cables", scan.stdout)
        self.assertRegex(scan.stderr, r'incomplete: "leaf01" .* port 1: cannot read the port')
        self.subnet.inject(f'Error "{self.tree.nodes["host00002"].name}" 100',
                           lambda: not self.answers("nodeinfo", "0,1,3"))
        scan = self.topo(1, "scan")
        self.assertIn("97 adapters", scan.stdout)
        self.assertRegex(scan.stderr, r'"leaf00" .* port 3: cannot reach the node beyond')
        kinds = [line.split(":")[0] for line in self.findings("check", "partial.json")]
        self.assertEqual(kinds, ["incomplete"] * 15 + ["no-manager"])

    def test_loss_in_ibnetdiscovers_output(self):
        self.start(FatTree(6))
        saved = self.subnet.folder / "saved.txt"

        def save():
            saved.write_text(self.subnet.run("sh", "-c", "ibnetdiscover 2>&1").stdout)

        save()
        self.topo(0, "check", saved)
        self.subnet.inject(f'Error "{self.tree.nodes["host00004"].name}" 100',
                           lambda: not self.answers("nodeinfo", "0,1,4,2,2"))
        save()
        self.assertRegex("\n".join(self.findings("check", saved)),
                         r"^incomplete: leaf01 port 2: ibnetdiscover warned: .*timed out$")

    def test_pulled_cable(self):
        self.start(FatTree(14))
        self.topo(0, "scan", "--output", "before.json")
        (self.subnet.folder / "known").write_text(self.topo(0, "check", "--json").stdout)
        self.manager.send_signal(signal.SIGSTOP)  # so that the routes stay as they were
        self.subnet.inject(f'Unlink "{self.tree.nodes["leaf00"].name}"[9]',
                           lambda: not self.answers("nodeinfo", "0,1,9"))
        self.assertEqual(self.findings("diff", "before.json"),
                         ["lost: the cable from leaf00 port 9 to spine01 port 1"])
        self.assertEqual(self.findings("check", "--no-counters"),
                         ["down: leaf00 port 9 to spine01 port 1: the cable is missing"])
        news = self.topo(1, "check", "--no-counters", "--known", "known", "--json").stdout
        (self.subnet.folder / "known").write_text(news)
        self.assertEqual(self.topo(0, "check", "--no-counters", "--known", "known", "-o", 1).stdout,
                         "0 new, 1 known, 0 gone.\n")
        self.assertRegex(self.topo(1, "path", "host00000", "spine01").stdout,
                         r'broken: "leaf00" .* port 9 is on the route, but is down\n'
                         r'unreachable: "spine01" .*, from "host00000')

    def test_unreachable_host(self):
        self.start(FatTree(4))
        self.topo(0, "scan", "--output", "before.json")
        self.manager.send_signal(signal.SIGSTOP)
        host = self.tree.nodes["host00001"]
        self.subnet.inject(f'Unlink "{host.name}"[1]',
                           lambda: not self.answers("nodeinfo", "0,1,2"))
        path = ["path", "host00000", "host00001"]
        self.assertRegex(self.topo(1, *path, "--before", "before.json").stdout,
                         r'^unreachable: "host00001 .* was on "leaf00" .* port 2, which is down')
        (self.subnet.folder / "names").write_text(f'{host.guid:#x} "host00001"\n')
        self.assertRegex(self.topo(1, *path, "--node-name-map", "names").stdout, "^unreachable: ")
        self.assertIn("misspelt or unreachable", self.topo(2, *path).stderr)
        self.assertIn("no port has the name",
                      self.topo(2, "path", "host00000", "nobody", "--before", "before.json").stderr)

    def test_narrow_link(self):
        tree = FatTree(14)
        healthy = tree.text()
        tree.set_rate("leaf02", 3, "1xEDR")
        self.start(tree)
        (self.subnet.folder / "before.net").write_text(healthy)
        cable = "leaf02 port 3 to host00016 mlx5_0 port 1"
        self.assertEqual(self.findings("check"), [
            f"slow: {cable} runs at 1xEDR, though both ends support 4xHDR: leaf02 port 3 has only "
            "1xEDR enabled, and host00016 mlx5_0 port 1 has only 1xEDR enabled"])
        self.assertEqual(self.findings("diff", "before.net"),
                         [f"degraded: {cable} ran at 4xHDR, and now runs at 1xEDR"])
        self.assertIn("slowest link runs at 1xEDR (25 Gb/s)",
                      self.topo(0, "path", "host00000", "host00016").stdout)

    def test_end_that_limits_a_link(self):
        tree = FatTree(4)
        tree.nodes["host00003"].cables[0][2] = "4xEDR"
        tree.nodes["spine01"].cables[2][2] = "4xFDR"
        self.start(tree, manager=False)  # on ibsim, a manager gives both ends one's settings
        found = "\n".join(self.findings("check"))
        self.assertCountEqual(re.findall(r"support 4xHDR: (.*) has only (\w+) enabled", found),
                              [("host00003 mlx5_0 port 1", "4xEDR"), ("spine01 port 3", "4xFDR")])
        theirs = re.findall(r'(\d+)\[  \] "(.*)" .*Could be 53.125 Gbps',
                            self.subnet.run("iblinkinfo").stdout)
        ours = re.findall(r"^slow: (.*) port (\d+) to (.*) port (\d+) runs", found, re.M)
        self.assertCountEqual([end for a, i, b, j in ours for end in ((i, a), (j, b))], theirs)
        for flags in ([], ["-l"]):
            (self.subnet.folder / "links").write_text(self.subnet.run("iblinkinfo", *flags).stdout)
            self.assertEqual(*(
                sorted(each["id"] + each["degree"] for each in json.loads(
                    self.topo(1, "check", "--json", *file).stdout)["findings"]
                    if each["kind"] == "slow")
                for file in ([], ["links"])))

    def test_error_counters(self):
        self.start(FatTree(6))
        self.topo(0, "scan", "--counters", "--output", "before.json")
        leaf = self.tree.nodes["leaf01"]
        self.subnet.inject(
            f'PerformanceSet "{leaf.name}"[4] PortCounters.SymbolErrorCounter=500',
            lambda: "..500" in self.subnet.run("perfquery", leaf.lid, 4).stdout)
        self.assertEqual(self.findings("check"),
                         ["errors: leaf01 port 4 to spine00 port 2: symbol_errors 500"])
        self.assertEqual(self.findings("diff", "before.json"),
                         ["degraded: leaf01 port 4 has new errors: symbol_errors 500"])
        self.topo(0, "check", "--tolerate", 500)
        rows = list(csv.DictReader(self.topo(0, "scan", "--format", "csv").stdout.splitlines()))
        self.assertEqual(len(rows), 36)
        self.assertEqual([(row["from"], row["from_port"], row["from_errors"], row["to_errors"])
                          for row in rows if row["findings"]],
                         [("leaf01", "4", "symbol_errors 500", "none")])

    def test_duplicate_lid_and_manager(self):
        tree = FatTree(6)
        tree.nodes["host00004"].lid = tree.nodes["host00001"].lid
        self.start(tree, manager=False)
        self.assertEqual(self.findings("check"), [
            "incomplete: cannot read the counters: the starting node has no active link",
            "no-manager: there is no subnet manager: none has configured host00000 mlx5_0 port 1",
            "duplicate-lid: host00001 mlx5_0 port 1 and host00004 mlx5_0 port 1 share LID 2"])
        manager = self.subnet.start_manager()
        self.topo(0, "check")
        manager.terminate()
        manager.wait(DEADLINE)
        self.assertRegex("\n".join(self.findings("check")), r"^no-manager: .* has stopped$")


class Top(LiveCase):
    def plant(self, name, port, counter, value):
        node = self.tree.nodes[name]
        attribute, field = counter.split(".")
        flags = ["-x"] if attribute.endswith("Extended") else []

        def perfquery_agrees():  # the data counter also counts management packets
            text = self.subnet.run("perfquery", *flags, node.lid, port).stdout
            return 0 <= int(re.search(rf"{field}:\.+(\d+)", text)[1]) - value <= 10**7 * len(flags)

        self.subnet.inject(f'PerformanceSet "{node.name}"[{port}] {counter}={value}',
                           perfquery_agrees)

    def top_around(self, faults, interval):
        """Stops `top` in its pause, and plants the faults. A late stop misses the pause."""
        for *counter, _ in faults:
            self.plant(*counter, 0)
        top = self.subnet.start("env", "ibsim-run", weft(), "topo", "top", "-t", 20000, "--json",
                                "--progress", "--interval", interval)
        log = self.subnet.folder / "env.log"
        wait_until("the first reading", lambda: "Waiting" in log.read_text())
        top.send_signal(signal.SIGSTOP)
        for fault in faults:
            self.plant(*fault)
        top.send_signal(signal.SIGCONT)
        self.assertEqual(top.wait(DEADLINE), 0, log.read_text())
        return json.loads(re.search(r"^{.*^}", log.read_text(), re.M | re.S)[0])

    def test_planted_traffic(self):
        self.start(FatTree(4))
        self.plant("host00006", 1, "PortCounters.LinkErrorRecoveryCounter", 255)
        faults = [("leaf01", 3, "PortCountersExtended.PortXmitData", 10**11),
                  ("spine01", 4, "PortCounters.PortXmitWait", 123456),
                  ("leaf02", 1, "PortCounters.PortRcvErrors", 42)]
        for interval in (0.5, 2, 8, 30):
            top = self.top_around(faults, interval)
            if top["busiest"][0]["bytes_sent"] > 10**11 and top["congested"] and top["erroring"]:
                break
        busiest, congested, erroring, stuck = (
            top[key][0] for key in ("busiest", "congested", "erroring", "stuck"))
        self.assertEqual([(each["from"]["description"], each["from"]["port"],
                           each["to"]["description"]) for each in (busiest, congested, erroring)],
                         [("leaf01", 3, "spine00"), ("spine01", 4, "leaf03"),
                          ("leaf02", 1, "host00004 mlx5_0")])
        self.assertAlmostEqual(busiest["bytes_sent"], 4 * 10**11, delta=10**8)
        self.assertEqual((congested["transmit_wait"], erroring["errors"], stuck["stuck"]),
                         (123456, {"receive_errors": 42}, ["link_recoveries"]))
        self.assertEqual((top["ports"], len(top["busiest"])), (32, 10))
        self.assertRegex(self.topo(0, "top", "--interval", 0.01, "-n", 1).stdout,
                         r'Gb/s .*\n  and \d+ more\n(?s:.*)link_recoveries  "host00006 mlx5_0"')


class Options(LiveCase):
    def test_port_extent_and_names(self):
        self.start(FatTree(6))
        leaf = self.tree.nodes["leaf02"]
        (self.subnet.folder / "names").write_text(f'{leaf.guid:#x} "rack 2"\n')
        scan = self.topo(1, "scan", "-C", "ibsim0", "-P", 1, "-o", 256, "--start", leaf.lid,
                         "--hops", 1, "--node-name-map", "names")
        self.assertIn("4 switches, 3 adapters, 6 cables", scan.stdout)
        self.assertIn('Scanned from:   "rack 2"', scan.stdout)
        self.assertIn("past the hop limit", scan.stderr)
        self.assertIn("18 adapters", self.topo(0, "scan", "-o", 1, "--start", "0,1,2").stdout)
        self.assertIn('adapter "mlx5_7"', self.topo(2, "scan", "-C", "mlx5_7").stderr)
        self.assertIn("no route to LID 999", self.topo(2, "scan", "--start", 999).stderr)
        self.assertIn("neither a LID nor", self.topo(2, "scan", "--start", 65537).stderr)
        self.assertIn("no port has the name", self.topo(2, "path", "host00001", "nobody").stderr)

    def test_key_is_sent_and_never_shown(self):
        self.start(FatTree(2), manager=False)

        def dumped(text):  # each question makes ibsim write more of its buffer
            self.answers("nodeinfo", "0")
            return text in (self.subnet.folder / "ibsim.log").read_text()

        self.subnet.inject("Verbose 3", lambda: dumped("--- packet ---"))
        (self.subnet.folder / "key").write_text("0x5ec2e75ec2e70002\n")
        self.subnet.environment["WEFT_M_KEY"] = str(0x5ec2e75ec2e70001)
        for end, arguments in [("0001", []), ("0002", ["--m-key-file", "key"])]:
            scan = self.topo(0, "scan", "--format", "json", "--progress", *arguments)
            self.assertNotRegex(scan.stdout + scan.stderr, f"5ec2e7|{0x5ec2e75ec2e70001 // 10}")
            wait_until("the key", lambda: dumped(f"5ec2 e75e c2e7 {end}"))


class Installed(LiveCase):
    def test_command_and_library(self):
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        run("meson", "install", "-C", os.environ["WEFT_BUILD"], "--no-rebuild", "--destdir", root,
            "--tags", "mgmt,tools,devel", check=True)
        package = next(root.rglob("weft-mgmt.pc"))
        flags = run("pkg-config", "--cflags", "--libs", package, check=True,
                    env={**os.environ, "PKG_CONFIG_SYSROOT_DIR": str(root)}).stdout.split()
        built = run("g++", "-std=c++20", "-Wall", "-Werror", Path(__file__).parent / "client.cpp",
                    *flags, f"-Wl,-rpath,{package.parent.parent}", "-o", root / "client")
        self.assertEqual(built.returncode, 0, built.stderr)

        self.start(FatTree(14))
        scan = self.subnet.run(next(root.rglob("bin/weft")), "topo", "scan")
        self.assertIn("98 adapters", scan.stdout)
        leaf = self.tree.nodes["leaf05"].lid
        table = re.findall(r"^(0x\w+) (\d+) ", self.subnet.run("ibroute", "-n", leaf).stdout, re.M)
        path = self.subnet.run("saquery", "-p", "--src-to-dst", f"1:{leaf}").stdout
        mtu = re.search(r"mtu\.+(\w+)", path)[1]
        self.assertEqual(self.subnet.run(root / "client", leaf).stdout.splitlines(), [
            "leaf05 has 14 ports, the first at 4xHDR",
            f"path from 1 to {leaf}: MTU {128 << (int(mtu, 16) & 0x3f)}, key 0xffff",
            "all paths: the reply is cut short",  # ibsim passes on a table's first packet only
            *(f"{int(lid, 16)} {int(port)}" for lid, port in table)])


if __name__ == "__main__":
    run_tests()
