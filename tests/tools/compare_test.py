#!/usr/bin/env python3
"""scripts/compare: that each contender runs, its forms and its arithmetic, and not its figures."""
import json
import sys
from xml.etree import ElementTree

from simulator import run_tests
from support import BUILD, SOURCE, Case

sys.path.insert(0, str(SOURCE / "scripts"))
from comparison import rounds, targets  # noqa: E402
from comparison.results import Series  # noqa: E402
from comparison.work import Work  # noqa: E402


class Command(Case):
    def compare(self, status, *arguments):
        return self.weft(status, "--build", BUILD, "--system", "--rounds", "1", "--milliseconds",
                         "1", *arguments, program=SOURCE / "scripts/compare")

    def results(self):
        return json.loads((self.folder / "a.json").read_text())["results"]

    def test_table_json_and_plot(self):
        names = ["weft", "soft0", "rxm", "verbs", "shm", "ucx", "ring", "sandbox"]
        result = self.compare(0, "--contenders", ",".join(names), "--kinds", "latency", "--sizes",
                              "64K,8", "--json", "a.json", "--plot", "a.svg")
        self.assertIn("soft0, a software device", result.stdout)
        self.assertEqual([row["bytes"] for row in self.results()], [8, 65536])
        for row in self.results():
            self.assertEqual(list(row["seconds"]), names)
            ratio = row["ratios"]["weft/shm"]["median"]
            self.assertAlmostEqual(ratio, row["seconds"]["weft"][0] / row["seconds"]["shm"][0])
            self.assertIn(f"| {ratio:.2f} (", result.stdout)
        self.assertLessEqual({*names, "64 KiB"},
                             set(ElementTree.parse(self.folder / "a.svg").getroot().itertext()))

    def test_through_mpi(self):
        names = ["weft", "rxm", "shm", "sm"]
        self.compare(0, "--mpi", "--contenders", ",".join(names), "--kinds", "rate", "--json",
                     "a.json")
        self.assertEqual([(row["group"], row["kind"], list(row["seconds"]))
                          for row in self.results()], [("MPI", "rate", names)])

    def test_bad_input_is_named(self):
        for status, arguments, words in ((2, ["--sizes", "8,1G"], "'1G' is not a size"),
                                         (2, ["--json", "no/a.json"], "cannot write 'no/a.json'"),
                                         (1, ["--device", "nic9"], "no device 'nic9'")):
            self.assertIn(words, self.compare(status, *arguments).stderr)


class Arithmetic(Case):
    def test_each_contender_takes_each_place(self):
        orders = [rounds.order("abc", number) for number in range(6)]
        self.assertEqual(len(set(map(tuple, orders))), 6)

    def test_a_slow_round_cancels_out(self):
        series = Series("", Work("rate", 8), {"a": [1, 3, 30], "b": [2, 6, 60]})
        self.assertAlmostEqual(series.ratio("a", "b").low, 2)
        self.assertAlmostEqual(series.slowdown("a", "b").high, 0.5)

    def test_a_target_is_judged_by_its_worst_size_against_the_better_peer(self):
        results = [Series("sizes", Work("latency", size), {"weft": [6], "shm": [shm], "ucx": [ucx]})
                   for size, shm, ucx in ((8, 12, 5), (64, 4, 9), (256, 6, 6))]
        latency, *_, bandwidth = targets.judge_all(["sizes"], results)
        self.assertEqual((latency.spread.median, latency.worst.size), (1.5, 64))
        self.assertIs(latency.holds(1.25), False)
        self.assertIsNone(bandwidth.holds(1.25))


if __name__ == "__main__":
    run_tests()
