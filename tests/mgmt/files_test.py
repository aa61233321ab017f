#!/usr/bin/env python3
"""`weft topo` on files, and the `weft` command itself."""
import csv
import json
import os
import pty
import re
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from simulator import DEADLINE, SAMPLES, FatTree, run, run_tests, weft

DUMPS = Path(os.environ.get("WEFT_TOPO_DUMPS", SAMPLES.parents[3] / "shared/data"))
SVG = "{http://www.w3.org/2000/svg}"


class FileCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def topo(self, status, *arguments, text=None):
        result = run(weft(), "topo", *arguments, input=text, cwd=self.folder)
        self.assertEqual(result.returncode, status, result.stdout[:2000] + result.stderr)
        return result

    def convert(self, text, form):
        return self.topo(0, "show", "-", "--format", form, text=text).stdout


class Command(FileCase):
    def test_help_and_version(self):
        self.assertRegex(run(weft(), "--version").stdout, r"^weft \d+\.\d+\.\d+\n$")
        for words in (["topo"], ["topo", "path"]):
            self.assertIn("Examples:\n  weft topo", run(weft(), *words, "--help").stdout)

    def test_man_page_has_every_command_and_option(self):
        page = (SAMPLES.parents[2] / "man/weft-topo.1").read_text().replace("\\-", "-")
        commands = re.findall(r"^  (\w+)  ", run(weft(), "topo", "--help").stdout, re.M)
        self.assertEqual(commands, re.findall(r"^\.SS (\w+)$", page, re.M))
        for command in commands:
            for option in re.findall(r"--[\w-]+", run(weft(), "topo", command, "--help").stdout):
                self.assertTrue(option in page, option)

    def test_errors_name_their_cause(self):
        good = SAMPLES / "records.txt"
        (self.folder / "cut").write_text(good.read_text()[:500])
        for arguments, cause in [
                (["scna"], "unexpected argument: scna"), (["show"], "FILE is required"),
                (["check", ""], "FILE: is empty"), (["scan", "-o", "0"], "not in range 1 to 256"),
                (["show", "absent"], "absent: No such file"), (["show", "."], "Is a directory"),
                (["diff", good, "cut"], "cut: line 13: "), (["show", good, "-f", "pdf"], "pdf"),
                (["show", good, "--node-name-map", good], "line 6: expected a GUID"),
                (["top", "--interval", "nan"], "not between 0.01 and 3600"),
                (["check", good, "--hops", 1], "excludes"),
                (["show", good, "--output", "a.pdf"], "give --format"),
                (["show", good, "--output", "no/a.svg"], "cannot write no/a.svg: No such file"),
                (["show", good, "-f", "json", "--output", "/dev/full"], "No space left")]:
            result = self.topo(2, *arguments)
            self.assertRegex(result.stderr, f"^weft: error: .*{cause}.*\n$")
            self.assertEqual(result.stdout, "")

    def test_bad_key_is_not_repeated(self):
        for text, cause in [("0x5ec2e7g", "only a key"), ("5ec2e7", "only a key"),
                            ("0x5ec2e7" + "0" * 11, "64 bits"), ("0527", "leading zero"),
                            ("527\n527", "line 2: expected one key"), ("", "no key")]:
            error = self.topo(2, "scan", "--m-key-file", "-", text=text).stderr
            self.assertRegex(error, f"--m-key-file: .*{cause}")
            self.assertNotRegex(error, "5ec2e7|527")
        self.assertNotIn("5ec2e7", self.topo(2, "scan", "--m-key-file", "0x5ec2e7").stderr)

    def test_failure_to_print_is_an_error(self):
        for form in ("summary", "svg"):
            result = run("sh", "-c", '"$@" >/dev/full', "sh", weft(), "topo", "show", "-", "-f",
                         form, input=FatTree(8).text())
            self.assertEqual(result.returncode, 2)
            self.assertIn("cannot write the output: No space left", result.stderr)

    def test_colour_only_on_a_terminal(self):
        def on_terminal(**environment):
            ours, theirs = pty.openpty()
            with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
                subprocess.run([weft(), "topo", "check", SAMPLES / "records.txt"], stdout=terminal,
                               env={"TERM": "xterm", **environment}, timeout=DEADLINE)
                os.write(theirs, b".")  # so that the read cannot block
                return screen.read(4096)

        self.assertRegex(on_terminal(), rb"^\x1b\[1;31mslow")
        self.assertRegex(on_terminal(NO_COLOR="1"), rb"^slow")
        self.assertRegex(self.topo(1, "check", SAMPLES / "records.txt").stdout, "^slow")

    def test_partial_snapshot_stays_partial(self):
        for name in ("a.json", "a.net"):
            self.topo(1, "show", SAMPLES / "version-1.json", "--output", name)
            self.assertIn("the scan stopped early", self.topo(1, "show", name).stderr)

    def test_scan_that_timed_out_stays_partial(self):
        (self.folder / "a.txt").write_text(
            "src/query_smp.c:199; umad (DR path slid 0; dlid 0; 0,1,4,3 Attr 0x11:0) bad status "
            "110; Connection timed out\n" + FatTree(6).text())
        self.topo(1, "show", "a.txt", "--output", "b.json")
        self.topo(1, "show", "b.json", "--output", "c.net")
        for name in ("a.txt", "b.json", "c.net"):
            self.assertRegex(self.topo(1, "check", name).stdout, r"^incomplete: .*timed out\.?\n$")

    def test_limits(self):
        with open(self.folder / "huge", "w") as file:
            file.truncate(1 << 40)
        self.assertIn("larger than 512 MiB", self.topo(2, "show", "huge").stderr)
        for start, node in [("", 'Ca 1 "H-{0:x}"\n'), ("", "CA 1 1 {0:#x} 4x SDR 'a'\n"),
                            ('{"nodes": [', '{{"id": {0}}},\n')]:
            text = start + "".join(node.format(number) for number in range(250_005))
            self.assertIn("line 250001: more than 250000 nodes",
                          self.topo(2, "show", "-", text=text).stderr)


class Known(FileCase):
    def accept(self, text, *arguments, status=1):
        found = self.topo(status, "check", "-", "--json", *arguments, text=text).stdout
        (self.folder / "known").write_text(found)
        return json.loads(found)

    def news(self, status, text):
        lines = self.topo(status, "check", "-", "--known", "known", text=text).stdout
        return re.sub(r' \(0x\w+\)|"| to .*', "", lines).splitlines()

    def test_new_worse_and_gone(self):
        tree = FatTree(8)
        tree.set_rate("leaf01", 5, "4xEDR")
        tree.set_rate("leaf02", 1, "4xEDR")
        tree.pull("leaf03", 6)
        self.accept(tree.text())
        tree.nodes["leaf01"].description = "renamed"
        tree.nodes = dict(reversed(tree.nodes.items()))  # as a scan from elsewhere finds them
        self.assertEqual(self.news(0, tree.text()), ["0 new, 3 known, 0 gone."])
        tree.set_rate("leaf01", 5, "4xHDR")
        tree.set_rate("leaf02", 1, "1xEDR")
        tree.pull("leaf05", 7)
        self.assertEqual(self.news(1, tree.text()), [
            "down: leaf05 port 7", "slow: leaf02 port 1", "gone: slow: leaf01 port 5",
            "2 new, 1 known, 1 gone."])
        found = self.accept(tree.text(), "--known", "known")
        self.assertEqual([len(found[key]) for key in ("findings", "known", "gone")], [2, 1, 1])
        self.assertEqual(self.news(0, tree.text()), ["0 new, 3 known, 0 gone."])

    def test_errors_are_new_when_they_gain_a_digit_or_a_kind(self):
        snapshot = json.loads(self.convert(FatTree(4).text(), "json"))

        def counting(**errors):
            snapshot["nodes"][0]["ports"][0]["errors"] = errors
            return json.dumps({**snapshot, "counters_read": True})

        self.accept(counting(symbol_errors=500))
        self.assertEqual(self.news(0, counting(symbol_errors=999)), ["0 new, 1 known, 0 gone."])
        for worse in (counting(symbol_errors=1000), counting(symbol_errors=500, link_downed=1)):
            self.assertEqual(self.news(1, worse)[-1], "1 new, 0 known, 0 gone.")
        self.assertEqual(self.news(0, counting())[-1], "0 new, 0 known, 1 gone.")
        self.assertEqual(self.news(0, FatTree(4).text()), ["0 new, 1 known, 0 gone."])

    def test_file_without_ids_as_windows_saves_it(self):
        text = (SAMPLES / "records.txt").read_text()
        found = [{key: each[key] for key in ("kind", "message")}
                 for each in self.accept(text)["findings"]]
        (self.folder / "known").write_text(json.dumps({"findings": found}, indent=1),
                                           encoding="utf-8-sig", newline="\r\n")
        self.assertEqual(self.news(0, text), [f"0 new, {len(found)} known, 0 gone."])

    def test_other_files_are_refused(self):
        for text, cause in [("", "is empty"), ("$ weft topo check\n{}", "line 1: expected the out"),
                            ((SAMPLES / "version-1.json").read_text(), 'lacks "findings"'),
                            ('{"findings": [{"kind": "lost", "message": ""}]}', '"kind" must be'),
                            ('{"findings": [', "invalid JSON")]:
            self.assertIn(cause, self.topo(2, "check", SAMPLES / "records.txt", "--known", "-",
                                           text=text).stderr)


class Outputs(FileCase):
    def test_descriptions_stay_text(self):
        names = ['"]; evil [label="\\N', "</text><script>&lt;", "a,b Switches=c #", "x\\",
                 "\x1b[2J\u202e\ninclude f", "n[1-9]"]
        snapshot = json.loads(self.convert(FatTree(4).text(), "json"))
        for number, node in enumerate(snapshot["nodes"]):
            node["description"] = names[number % len(names)]
        snapshot["nodes"][0]["description"] = "sound mlx5_0"
        text = json.dumps(snapshot)
        inert = {re.sub("[\x1b\u202e\n]", " ", name) for name in names}
        forms = {form: self.convert(text, form)
                 for form in ("summary", "json", "ibnetdiscover", "slurm", "dot", "svg")}
        self.assertNotRegex("".join(forms.values()), "[\x1b\u202e]|\ninclude")

        self.assertLess(inert, {node["description"] for node in json.loads(forms["json"])["nodes"]})
        self.assertIn("6 switches, 8 adapters", self.convert(forms["ibnetdiscover"], "summary"))
        for line in forms["slurm"].splitlines():
            self.assertRegex(line, r"^(#.*\.|SwitchName=[\w-]+ (Nodes=sound|Switches=[\w,-]+))$")
        picture = ElementTree.fromstring(forms["svg"])
        self.assertLessEqual({each.tag.removeprefix(SVG) for each in picture.iter()},
                             {"svg", "style", "rect", "text", "title", "path"})
        self.assertIn(names[1], "".join(picture.itertext()))
        drawn = ElementTree.fromstring(run("dot", "-Tsvg", input=forms["dot"]).stdout)
        self.assertEqual(len(drawn.findall(f".//{SVG}g[@class='node']")), 14)
        self.assertLess({name.strip() for name in inert if "  " not in name},
                        {each.text.strip() for each in drawn.iter(SVG + "text")})

    def test_table_of_cables(self):
        table = self.topo(1, "show", SAMPLES / "version-1.json", "--format", "csv").stdout
        first, second = csv.DictReader(table.splitlines())
        self.assertRegex(first.pop("from_errors"), "^symbol_errors 1, .*, vl15_dropped 12$")
        self.assertEqual(first, {
            "from": 'leaf "é"', "from_guid": "0x0002c90400000000", "from_port": "1",
            "to": "node01 mlx5_0", "to_guid": "0x0002c90300000010", "to_port": "1",
            "rate": "4xNDR", "state": "active", "to_errors": "none", "findings": "errors"})
        self.assertEqual(list(second.values())[6:],
                         ["1xFDR10", "armed", "none", "", "inactive slow"])

    def test_descriptions_stay_text_in_a_spreadsheet(self):
        cells = {name: "'" + name for name in ["=1+1", " @SUM(A1)", "-2", "+2", "007", "1-2",
                                               "TRUE", "Mar-1", "dec01", '"=1']}
        cells.update({name: name for name in ['a,"b"', "MF0;sw:MQM8700/U1", "dec01 mlx5_0", ""]})
        cells["a;=1"] = "a;'=1"
        snapshot = json.loads(self.convert(FatTree(6).text(), "json"))
        for number, node in enumerate(snapshot["nodes"]):
            node["description"] = list(cells)[number % len(cells)]
        rows = list(csv.DictReader(self.convert(json.dumps(snapshot), "csv").splitlines()))
        self.assertEqual({row[end] for row in rows for end in ("from", "to")}, set(cells.values()))
        self.assertEqual({(row["state"], row["from_errors"]) for row in rows}, {("", "")})

    def test_boards_keep_their_slots(self):
        chassis = "core-switch-building-7-row-12-of-the-east-hall"
        for form, slots in [(f"MF0;{chassis}:CS8500/{{}}/U1", ["L03", "S01"]),
                            (f"MF0;{chassis}:SX6536/{{}}", ["L03/U2", "S01/U2"]),
                            ("QLogic 12800-180 GUID=0x00066a00e8001310 {}", ["L103", "S201A"])]:
            tree = FatTree(4)
            for name, slot in zip(("leaf03", "spine01"), slots):
                tree.nodes[name].description = form.format(slot)
            picture = ElementTree.fromstring(self.convert(tree.text(), "svg"))
            labels = "".join(f"{each.text}\n" for each in picture.iter(SVG + "text"))
            for slot in slots:
                self.assertIn(f"{slot}\n", labels)
                self.assertIn(f'{slot}", shape=box', self.convert(tree.text(), "dot"))
                self.assertIn(f"-{slot.replace('/', '-')} ", self.convert(tree.text(), "slurm"))

    def test_slurm_gets_short_names_where_they_are_unique(self):
        tree = FatTree(4)
        hosts = [node for node in tree.nodes.values() if not node.is_switch]
        names = "a.x.org b.x.org c.x.org c.y.org d d.x.org 10.0.0.1 e".split()
        for host, name in zip(hosts, names):
            host.description = f"{name} mlx5_0"
        self.assertEqual(re.findall("Nodes=(.*)", self.convert(tree.text(), "slurm")),
                         ["a,b", "c.x.org,c.y.org", "d", "10.0.0.1,e"])
        self.assertIn("Nodes=a.x.org,b.x.org\n", self.convert(tree.text(), "slurm-fqdn"))

    def test_picture_of_2048_hosts(self):
        tree = FatTree(64)
        tree.set_rate("leaf07", 3, "1xHDR")
        tree.set_rate("leaf40", 50, "4xEDR")
        picture = ElementTree.fromstring(self.convert(tree.text(), "svg"))
        self.assertLessEqual(int(picture.get("width")), 1920)
        self.assertLessEqual(int(picture.get("height")), 1200)

        def shapes(style):
            return [each for each in picture.iter() if each.get("class") == style]

        self.assertEqual([len(shapes(style)) for style in ("card", "card marked", "fault")],
                         [93, 3, 1])
        tips = ["".join(each.itertext()) for each in shapes("bad")[1:]]  # the first is the legend's
        self.assertEqual(sorted(re.search(r"runs at (\w+)", tip)[1] for tip in tips),
                         ["1xHDR", "4xEDR", "4xEDR"])
        self.assertEqual(self.convert(tree.text(), "dot").count("color=red, penwidth"), 2)


@unittest.skipUnless(DUMPS.is_dir(), "the dumps of real clusters are not part of the project")
class RealDumps(FileCase):
    @staticmethod
    def kinds(findings):
        return Counter(line.partition(":")[0] for line in findings.splitlines())

    def test_topograph(self):
        dump = DUMPS / "topograph-ndr.txt"
        self.assertIn("40 switches, 582 adapters, 1114 cables at 4xNDR\n",
                      self.topo(0, "show", dump, "--output", "a.json").stdout)
        self.topo(0, "diff", dump, "a.json")
        found = self.topo(1, "check", dump).stdout
        # 31 leaves should each have two cables to each of 9 spines, and the 32nd leaf is gone.
        self.assertEqual(sum(map(int, re.findall(r"(\d) of 2 cables", found))),
                         31 * 9 * 2 - (1114 - 582))
        self.assertRegex(found, r"suspect: .*IBSPINE-01.* ports 5-6: no link here and on 8 ")
        self.assertEqual(sorted(re.findall(r"port (\d+) has no link", found)),
                         ["15"] * 4 + ["2"] * 4 + ["5"] * 8)
        self.assertEqual(self.kinds(found), {"down": 16 + 16, "suspect": 1, "doubt": 2})
        lines = [sorted(line for line in text.splitlines() if line and line[0] != "#")
                 for text in (dump.read_text(), self.convert(dump.read_text(), "ibnetdiscover"))]
        self.assertEqual(*lines)

    def test_plafrim(self):
        dump = DUMPS / "hwloc-plafrim.txt"
        self.assertIn("9 switches, 125 adapters, 201 cables: 163 at 4xQDR, 32 at 4xDDR, 6 at 4xSDR",
                      self.topo(0, "show", dump).stdout)
        found = self.topo(1, "check", dump).stdout
        self.assertEqual(sorted(re.findall(r"^slow: .* runs at (\w+)", found, re.M)),
                         ["4xDDR"] + ["4xSDR"] * 6)
        self.assertRegex(found, r"8528.* port 1 to .*8500.* port 19: 1 of 9 cables is missing")
        # The hosts are numbered from 1 to 68, without 30, 55 and 61.
        self.assertEqual(re.findall(r'-(\w+)" \S+ port (\d+) has no link', found),
                         [("84FA", "30"), ("852C", "14"), ("852C", "30")])
        self.assertEqual(self.kinds(found), {"down": 1 + 3, "slow": 7, "doubt": 3})


if __name__ == "__main__":
    run_tests()
