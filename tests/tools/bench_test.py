#!/usr/bin/env python3
"""`weft bench`: its forms and its failures, and not its figures."""
import csv
import json
import time
from xml.etree import ElementTree

from simulator import run_tests
from support import STAND_IN_GPU, Case

SHORT = ["bench", "--iterations", "20", "--source", "127.0.0.1"]
PLACE = "127.0.0.1:7471"
SVG = "{http://www.w3.org/2000/svg}"


class Forms(Case):
    def test_table_and_csv_agree(self):
        start = time.monotonic()
        result = self.weft(0, *SHORT, "--sizes", "64K,0,8,8", "--output", "a.csv", "--progress")
        elapsed = time.monotonic() - start
        title, _, _, *lines = result.stdout.splitlines()
        self.assertIn("soft0 (software, not a NIC), within one host", title)
        self.assertEqual([line.split()[0] for line in lines], ["0", "8", "64K"])
        self.assertIn("size 3 of 3: 65536 bytes", result.stderr)
        rows = csv.DictReader((self.folder / "a.csv").read_text().splitlines())
        for line, row in zip(lines, rows, strict=True):
            size, latency, rate, bandwidth = map(float, row.values())
            self.assertAlmostEqual(float(line.split()[1]), latency, delta=0.001 + latency / 1e4)
            self.assertAlmostEqual(bandwidth, size * rate / 1e6, delta=bandwidth / 1e4)
            self.assertTrue(0.01 < latency < elapsed * 1e6 / 40, latency)
            self.assertTrue(20 / elapsed < rate < 1e9, rate)

    def test_plot(self):
        result = self.weft(0, *SHORT, "--sizes", "0,8,4K", "--format", "svg")
        self.assertEqual(result.stderr, "")
        charts = ElementTree.fromstring(result.stdout).findall(f"{SVG}g")
        self.assertEqual([len(chart.findall(f"{SVG}circle")) for chart in charts], [3, 3, 2])
        for chart in charts:
            points = sorted((float(point[0].text.split()[1]), -float(point.get("cy")))
                            for point in chart.findall(f"{SVG}circle"))
            heights = [height for _, height in points]
            self.assertEqual(heights, sorted(heights))
            self.assertTrue(-240 <= heights[0] and heights[-1] <= 0, heights)

    def test_both_hosts_get_the_results(self):
        common = [*SHORT, "--sizes", "8,32K", "--format", "json"]
        server = self.start(*common, "--listen", PLACE)
        report = json.loads(self.weft(0, *common, "--connect", PLACE).stdout)
        self.assertEqual(json.loads(self.finish(server, 0)[0]), report)
        self.assertEqual((report["device"], report["hosts"]), ("soft0", 2))
        self.assertEqual([row["bytes"] for row in report["results"]], [8, 32768])

    def test_device_memory(self):
        for memory in "cuda", "host,cuda":
            result = self.weft(0, *SHORT, "--sizes", "8,1M", "--memory", memory, **STAND_IN_GPU)
            self.assertIn(f"within one host, in {memory} memory", result.stdout)
        no_driver = {"LD_LIBRARY_PATH": self.script("broken/libcuda.so.1", "").parent}
        result = self.weft(2, *SHORT, "--memory", "cuda", **no_driver)
        self.assertIn("needs a driver", result.stderr)


class Failures(Case):
    def test_hosts_that_disagree(self):
        server = self.start(*SHORT, "--sizes", "8", "--listen", PLACE)
        self.assertIn("different", self.weft(2, *SHORT, "--sizes", "9", "--connect", PLACE).stderr)
        self.assertIn("different", self.finish(server, 2)[1])

    def test_a_failed_run_keeps_the_old_file(self):
        (self.folder / "old.csv").write_text("old")
        result = self.weft(2, *SHORT, "--output", "old.csv", SOFTVERBS_FAULTS="memlock=65536")
        self.assertIn("ulimit -l", result.stderr)
        self.assertEqual((self.folder / "old.csv").read_text(), "old")

    def test_errors_name_their_cause(self):
        for arguments, cause in [
                (["--sizes", "-1"], "--sizes"), (["--sizes", "8,2G"], "not in range"),
                (["--sizes", "8,big"], "--sizes"), (["--sizes", ""], "--sizes"),
                (["--iterations", "0"], "not in range"), (["--cpus", "0"], "--cpus"),
                (["--cpus", "1023,1023"], "cannot run on CPU 1023"),
                (["--memory", "x"], "--memory"),
                (["--output", "a.pdf"], "give --format"), (["--device", ""], "is empty"),
                (["--output", "no/a.svg"], "cannot write no/a.svg: No such file"),
                (["--device", "mlx5_9"], "no device named mlx5_9"),
                (["--source", "127.0.0.99"], "no device at 127.0.0.99"),
                (["--listen", "7471"], "is not ADDR:PORT"),
                (["--connect", PLACE, "--timeout", "0.1"], "Connection refused")]:
            with self.subTest(arguments):
                result = self.weft(2, "bench", *arguments)
                self.assertEqual(result.stdout, "")
                self.assertRegex(result.stderr, f"weft: error: .*{cause}")


if __name__ == "__main__":
    run_tests()
