#!/usr/bin/env python3
"""`weft topo check` on generated fabrics: each fault in each place, and designs that have none."""
import itertools
import json
import re
import unittest

from simulator import FatTree, run, run_tests, weft


class Clos(FatTree):
    """A leaf has hosts and then uplinks, with `spare` ports after each, or the other way round.

    With `pods`, each spine has `cores` cores above it. Parallel cables lie side by side, or with
    `rounds` in one round of ports after another.
    """

    def __init__(self, leaves, spines, hosts, parallel=1, pods=1, cores=0, spare=0, spare_above=0,
                 uplinks_first=False, rounds=False):
        self.nodes, self.parallel, self.rounds = {}, parallel, rounds
        self.leaves = [self.row(f"p{pod}-leaf", leaves) for pod in range(pods)]
        self.spines = [self.row(f"p{pod}-spine", spines) for pod in range(pods)]
        self.cores = [self.row(f"plane{plane}-core", cores) for plane in range(spines)]
        for pod in range(pods):
            for step in (["up", "hosts"] if uplinks_first else ["hosts", "up"]):
                if step == "up":
                    self.join(self.leaves[pod], self.spines[pod], spare_above)
                for leaf in self.leaves[pod]:
                    self.add_hosts(leaf, hosts if step == "hosts" else 0)
                    self.nodes[leaf].cables += [None] * spare
        for plane in range(spines if cores else 0):
            self.join([pod[plane] for pod in self.spines], self.cores[plane], spare_above)

    def row(self, name, count):
        self.radix = 0
        return [self.add("S", f"{name}{number:02}").description for number in range(count)]

    def add_hosts(self, switch, count):
        for _ in range(count):
            self.connect(self.nodes[switch], self.add("H", f"host{len(self.nodes)} mlx5_0"))

    def join(self, lower, upper, spare=0):
        for _ in range(self.parallel if self.rounds else 1):
            for low, high in itertools.product(lower, upper):
                for _ in range(1 if self.rounds else self.parallel):
                    self.connect(self.nodes[low], self.nodes[high])
            for high in upper:
                self.nodes[high].cables += [None] * spare

    def ports(self, name, towards):
        return [port for port, (far, _, _) in self.nodes[name].links().items()
                if towards in far.description]

    def set_rates(self, name, towards, rate):
        for port in self.ports(name, towards):
            self.set_rate(name, port, rate)

    def text(self):
        """The switches of one level have one size."""
        for kind in ("leaf", "spine", "core", "other"):
            level = [node for name, node in self.nodes.items() if kind in name]
            for node in level:
                node.ports = max(len(each.cables) for each in level)
        return super().text()


TWO_LEVELS = [
    dict(leaves=6, spines=3, hosts=3),
    dict(leaves=4, spines=4, hosts=8, parallel=2),
    dict(leaves=5, spines=3, hosts=6, parallel=2, rounds=True, spare_above=2),
    dict(leaves=7, spines=4, hosts=8, spare=2, spare_above=3, uplinks_first=True),
]
THREE_LEVELS = [
    dict(leaves=3, spines=3, hosts=3, pods=4, cores=3),
    dict(leaves=4, spines=3, hosts=6, pods=3, cores=3, parallel=2, spare=1, spare_above=1),
]
TREES = TWO_LEVELS + THREE_LEVELS
SMALL_TREES = [
    dict(leaves=2, spines=2, hosts=4, parallel=2),
    dict(leaves=3, spines=1, hosts=4, parallel=4),
    dict(leaves=2, spines=2, hosts=2, pods=2, cores=1, parallel=2),
]
PLACES = ["first", "middle", "last"]


def pick(items, place):
    return {"first": items[:1], "middle": items[len(items) // 2:][:1], "last": items[-1:],
            "most": items[:-1], "all": items}[place]


class Case(unittest.TestCase):
    def check(self, tree):
        """Returns the findings and the doubts, without GUIDs and quotes."""
        result = run(weft(), "topo", "check", "--json", "-", input=tree.text())
        self.assertEqual(result.stderr, "")
        report = json.loads(re.sub(r' \(0x\w+\)|\\"', "", result.stdout))
        self.assertEqual(result.returncode, 1 if report["findings"] else 0)
        return ([f"{each['kind']}: {each['message']}" for each in report["findings"]],
                report.get("doubts", []))

    def sweep(self, designs, places, test):
        for design, place in itertools.product(designs, places):
            with self.subTest(place=place, **design):
                test(Clos(**design), place)

    def assert_clean(self, tree):
        self.assertEqual(self.check(tree)[0], [])

    def assert_exactly(self, tree, starts):
        found = self.check(tree)[0]
        self.assertEqual(len(found), len(starts), found)
        for start in starts:
            self.assertTrue(any(line.startswith(start) for line in found), (start, found))

    def assert_suspected(self, tree, question, is_certain=True):
        found, doubts = self.check(tree)
        if is_certain or found:
            self.assertRegex("\n".join(found), f"(?m)^suspect: .*{question}")
            self.assertEqual([line for line in found if not line.startswith("suspect")], [])
        else:
            self.assertRegex("\n".join(doubts), "dead")


class MissingCables(Case):
    def pull_and_check(self, tree, pairs):
        expected = []
        for lower, upper in pairs:
            port = tree.ports(lower, upper)[-1]
            far_port = tree.nodes[lower].cables[port - 1][1]
            expected.append(f"down: {lower} port {port} to {upper} port {far_port}: ")
            tree.pull(lower, port)
        self.assert_exactly(tree, expected)

    def test_one_uplink(self):
        self.sweep(TREES + SMALL_TREES, PLACES, lambda tree, place: self.pull_and_check(
            tree, zip(pick(pick(tree.leaves, place)[0], place),
                      pick(pick(tree.spines, place)[0], place))))

    def test_uplinks_to_different_spines(self):
        self.sweep(TREES, ["most", "all"], lambda tree, place: self.pull_and_check(
            tree, zip(pick(tree.leaves[0], place), itertools.cycle(tree.spines[0]))))

    def test_most_uplinks_to_one_spine(self):
        self.sweep(TREES, PLACES, lambda tree, place: self.pull_and_check(
            tree, itertools.product(tree.leaves[0][1:], pick(tree.spines[0], place))))

    def test_cables_to_cores(self):
        self.sweep(THREE_LEVELS, PLACES + ["most", "all"], lambda tree, place: self.pull_and_check(
            tree, zip([pod[1] for pod in pick(tree.spines, place)],
                      itertools.cycle(tree.cores[1]))))

    def test_uplink_of_a_partly_filled_leaf(self):
        def test(tree, _):
            leaf = tree.leaves[-1][-1]
            for port in tree.ports(leaf, "host")[1:]:
                tree.pull(leaf, port)
            self.pull_and_check(tree, [(leaf, tree.spines[-1][0])])
        self.sweep(TREES, ["last"], test)

    def test_uplink_where_leaves_reach_only_some_spines(self):
        tree = Clos(8, 0, 3)
        spines = tree.row("spine", 8)
        for number, leaf in enumerate(tree.leaves[0]):
            tree.join([leaf], (spines * 2)[number:number + 3])
        self.assert_clean(tree)
        for leaf in tree.leaves[0][:5]:
            tree.pull(leaf, 5)
        self.assert_exactly(tree, [f"suspect: {leaf} has 2 uplinks, where others have 3"
                                   for leaf in tree.leaves[0][:5]])

    def test_uplink_in_the_wrong_spine(self):
        tree = Clos(4, 3, 3, spare_above=1)
        tree.pull("p0-leaf01", 6)
        tree.nodes["p0-leaf01"].cables.pop()
        tree.join(["p0-leaf01"], ["p0-spine00"])
        self.assert_exactly(tree, ["suspect: p0-leaf01 has 0 cables to p0-spine02"])

    def test_hosts(self):
        def test(tree, place):
            lost = []
            for number, leaf in enumerate(pick(tree.leaves[0], place)):
                ports = tree.ports(leaf, "host")[1:-1]
                lost.append((leaf, ports[number % len(ports)]))
                tree.pull(*lost[-1])
            self.assert_exactly(tree, [f"down: {leaf} port {port} has no" for leaf, port in lost])
        self.sweep(TREES, PLACES + ["most"], test)

    def test_first_or_last_host(self):
        def test(tree, place):
            port = pick(tree.ports("p0-leaf01", "host"), place)[0]
            tree.pull("p0-leaf01", port)
            self.assert_exactly(tree, [f"down: p0-leaf01 port {port} has no link"])
        self.sweep(TREES, ["first", "last"], test)

    def test_torus(self):
        tree = Clos(0, 0, 0)
        switches = tree.row("other", 16)
        for name in switches:
            tree.add_hosts(name, 2)
        for at, name in enumerate(switches):
            tree.join([name], [switches[(at + 4) % 16], switches[at // 4 * 4 + (at + 1) % 4]])
        self.assert_clean(tree)
        tree.pull("other05", tree.ports("other05", "other06")[0])
        self.assert_exactly(tree, ["down: other05 port", "down: other06 port"])


class DeadSwitches(Case):
    """The last switch of a row leaves the same trace as spare ports, and may be only a doubt."""

    def test_leaf(self):
        def test(tree, place):
            tree.kill(pick(tree.leaves[0], place)[0])
            self.assert_suspected(tree, "below dead", place != "last" or len(tree.leaves) > 1)
        self.sweep(TREES, PLACES, test)

    def test_spine(self):
        def test(tree, place):
            tree.kill(pick(pick(tree.spines, place)[0], place)[0])
            self.assert_suspected(tree, "above dead")
        self.sweep(TWO_LEVELS[:2] + THREE_LEVELS, PLACES, test)
        self.sweep(TWO_LEVELS[2:], ["first", "middle"], test)

    def test_last_spine_beside_spare_ports(self):
        tree = Clos(**TWO_LEVELS[3])
        tree.kill(tree.spines[0][-1])
        self.assert_suspected(tree, "above dead", is_certain=False)

    def test_core(self):
        def test(tree, place):
            tree.kill(pick(pick(tree.cores, place)[0], place)[0])
            self.assert_suspected(tree, "above dead")
        self.sweep(THREE_LEVELS + SMALL_TREES[2:], PLACES, test)

    def test_pod(self):
        def test(tree, place):
            for name in pick(tree.spines, place)[0] + pick(tree.leaves, place)[0]:
                tree.kill(name)
            self.assert_suspected(tree, "below dead", place != "last")
        self.sweep(THREE_LEVELS, PLACES, test)

    def test_most_leaves_or_spines(self):
        for row, question in [("leaves", "below dead"), ("spines", "above dead")]:
            tree = Clos(7, 7, 7)
            for name in getattr(tree, row)[0][1:-1]:
                tree.kill(name)
            self.assert_suspected(tree, question)

    def test_all_hosts_of_a_leaf(self):
        def test(tree, place):
            leaf = pick(tree.leaves[0], place)[0]
            for port in tree.ports(leaf, "host"):
                tree.pull(leaf, port)
            self.assert_suspected(tree, f"{leaf} has no hosts", place != "last")
            self.assertIn(f"Level 1:        {sum(map(len, tree.leaves))} switches",
                          run(weft(), "topo", "show", "-", input=tree.text()).stdout)
        self.sweep(TREES, PLACES, test)

    def test_doubt_is_no_all_clear(self):
        tree = FatTree(6)
        tree.kill("leaf05")
        self.assertRegex(run(weft(), "topo", "check", "-", input=tree.text()).stdout,
                         r'^No problems found, but .*\ndoubt: "spine00" \S+ port 6: no link ')
        picture = run(weft(), "topo", "show", "-", "-f", "svg", input=tree.text()).stdout
        self.assertNotIn("No problems found.", picture)


class SlowLinks(Case):
    def slow_down(self, tree, links, rate):
        for name, port in links:
            tree.set_rate(name, port, rate)
        found = self.check(tree)[0]
        self.assertEqual(len(found), len(links), found)
        for name, port in links:
            self.assertRegex("\n".join(found), rf"(?m)^slow: .*{name} port {port} .*at {rate},")

    def test_hosts_or_uplinks_of_one_leaf(self):
        for towards, rate in itertools.product(["host", "spine"], ["1xSDR", "2xHDR", "4xEDR"]):
            self.sweep(TREES[::2], PLACES + ["most"], lambda tree, place: self.slow_down(
                tree, [("p0-leaf01", port)
                       for port in pick(tree.ports("p0-leaf01", towards), place)], rate))

    def test_every_link_of_a_kind(self):
        for towards, rate in [("", "1xHDR"), *itertools.product(["host", "spine"],
                                                                ["1xHDR", "4xSDR"])]:
            self.sweep(TWO_LEVELS[:1], PLACES + ["most"], lambda tree, place: self.slow_down(
                tree, [(leaf, port) for leaf in pick(tree.leaves[0], place)
                       for port in tree.ports(leaf, towards)], rate))

    def test_most_trunks_in_the_fabric(self):
        self.sweep(TREES, ["most"], lambda tree, place: self.slow_down(
            tree, [(leaf, port) for leaf in pick(tree.leaves[0], place)
                   for port in tree.ports(leaf, "spine")], "4xEDR"))

    def test_one_lane_everywhere(self):
        self.slow_down(Clos(1, 0, 3), [("p0-leaf00", port) for port in (1, 2, 3)], "1xHDR")


class Designs(Case):
    def test_whole_trees(self):
        self.sweep(TREES + SMALL_TREES, ["all"], lambda tree, _: self.assert_clean(tree))
        for tree in (FatTree(6), FatTree(8, pods=4), Clos(1, 0, 8)):
            self.assertEqual(self.check(tree), ([], []))

    def test_sizes_and_spare_ports(self):
        for leaves, spines, hosts, parallel, spare in itertools.product(
                [1, 2, 5], [1, 2, 4], [1, 8], [1, 2], [0, 3]):
            with self.subTest(leaves=leaves, spines=spines, hosts=hosts, parallel=parallel):
                self.assert_clean(Clos(leaves, spines, hosts, parallel, spare=spare,
                                       spare_above=spare))

    def test_partly_filled_last_leaves(self):
        def test(tree, kept):
            for leaf in [pod[-1] for pod in tree.leaves]:
                for port in tree.ports(leaf, "host")[kept:]:
                    tree.pull(leaf, port)
            self.assert_clean(tree)
        self.sweep(TREES + SMALL_TREES, [0, 1, -1], test)

    def test_last_pod_with_fewer_leaves_or_no_hosts(self):
        def test(tree, towards):
            for leaf in tree.leaves[-1][0 if towards else -1:]:
                for port in tree.ports(leaf, towards):
                    tree.pull(leaf, port)
            self.assert_clean(tree)
            self.assertNotIn("Level 4", run(weft(), "topo", "show", "-", input=tree.text()).stdout)
        self.sweep(THREE_LEVELS, ["", "host"], test)

    def test_slower_hosts_and_older_switches(self):
        for towards, rate in [("host", "2xHDR"), ("host", "4xEDR"), ("", "4xEDR")]:
            def test(tree, place):
                for leaf in pick(tree.leaves[0], place):
                    tree.set_rates(leaf, towards, rate)
                self.assert_clean(tree)
            self.sweep(TREES[::2], ["middle", "most", "all"], test)

    def test_last_leaf_with_one_hdr100_host(self):
        tree = Clos(4, 2, 4)
        for leaf in tree.leaves[0]:
            tree.set_rates(leaf, "host", "2xHDR")
        for port in (2, 3, 4):
            tree.pull("p0-leaf03", port)
        self.assert_clean(tree)

    def test_splitter_cables(self):
        """Each socket has two port numbers, and an ordinary cable uses the odd one."""
        tree = Clos(0, 0, 0)
        leaves, spines = tree.row("leaf", 3), tree.row("spine", 2)
        for leaf, split in zip(leaves, [6, 2, 0]):
            tree.add_hosts(leaf, split)
            tree.set_rates(leaf, "host", "2xHDR")
            while len(tree.nodes[leaf].cables) < 10:
                tree.add_hosts(leaf, 1)
                tree.nodes[leaf].cables.append(None)
            for spine in spines:
                tree.join([leaf], [spine], spare=1)
                tree.nodes[leaf].cables.append(None)
        for name in leaves + spines:
            tree.nodes[name].cables += [None] * (80 - len(tree.nodes[name].cables))
        self.assert_clean(tree)
        tree.kill("leaf01")
        self.assert_suspected(tree, "below dead")

    def test_hosts_on_a_spine_or_a_core(self):
        def test(tree, row):
            tree.add_hosts(getattr(tree, row)[0][0], 1)
            self.assert_clean(tree)
            tree.pull("p0-leaf01", tree.ports("p0-leaf01", "p0-spine00")[0])
            self.assert_exactly(tree, ["down: p0-leaf01"])
        self.sweep(TREES, ["spines"], test)
        self.sweep(THREE_LEVELS, ["cores"], test)

    def test_leaves_with_other_uplinks(self):
        for hosts, spines, parallel in [(2, 4, 1), (8, 4, 4), (4, 4, 3), (1, 2, 1)]:
            with self.subTest(hosts=hosts, spines=spines, parallel=parallel):
                tree = Clos(4, 4, 8, parallel=2)
                tree.add_hosts(tree.row("storage-leaf", 1)[0], hosts)
                tree.parallel = parallel
                tree.join(["storage-leaf00"], tree.spines[0][:spines])
                for spine in tree.spines[0]:
                    tree.nodes[spine].cables += [None] * 4
                self.assert_clean(tree)

    def test_uplinks_that_do_not_divide_among_the_spines(self):
        tree = Clos(6, 0, 4)
        spines = tree.row("spine", 3)
        for number, leaf in enumerate(tree.leaves[0]):
            tree.join([leaf], sorted(spines + [spines[number % 3]]))
        for name in spines + tree.leaves[0]:
            tree.nodes[name].cables += [None] * 2
        self.assert_clean(tree)

    def test_switch_below_a_leaf(self):
        for hosts in (1, 9):
            tree = Clos(4, 2, 4, spare_above=1)
            tree.add_hosts(tree.row("other", 1)[0], hosts)
            tree.join(["other00"], ["p0-leaf01"])
            self.assert_clean(tree)


if __name__ == "__main__":
    run_tests()
