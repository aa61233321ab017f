#!/usr/bin/env python3
"""The manual, against what the plug-in and the command say of themselves."""
import re

from simulator import run, run_tests
from support import BUILD, SOURCE, Case


def page(name):
    return (SOURCE / name).read_text().replace("\\-", "-").replace("`", "")


class Manual(Case):
    def parameters(self):
        return dict(re.findall(r"^# (FI_\w+):.*\n# (.*)",
                               self.weft(0, "run", "fi_info", "-e").stdout, re.MULTILINE))

    def test_settings_with_their_ranges_and_defaults(self):
        self.assertIn("FI_WEFT_DEVICE", self.parameters())
        result = run(SOURCE / "scripts/update-parameters", "--check", BUILD)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_variables_that_are_named_exist(self):
        known = set(self.parameters())
        no_variables = {"FI_WEFT_CREDIT", "FI_WEFT_OPS_STAT"}  # a misspelling, and a C macro
        for name in ["command", "from-rxm", "parameters", "troubleshooting"]:
            named = re.findall(r"FI_(?:WEFT|VERBS|OFI_RXM|MR_CACHE)_\w+", page(f"docs/{name}.md"))
            self.assertLessEqual(set(named) - known, no_variables, name)

    def test_every_option_is_described(self):
        for command in ["doctor", "run", "bench", "stat"]:
            text = self.weft(0, command, "--help").stdout
            self.assertIn(f"Examples:\n  weft {command}", text)
            self.assertIn(f"\n  weft {command}", self.weft(0, "--help").stdout)
            for option in re.findall(r"^  (?:-\w,)?(--(?!help)[\w-]+)", text, re.MULTILINE):
                for name in ["man/weft.1", "docs/command.md"]:
                    self.assertTrue(option in page(name), f"{name} lacks {option}")

    def test_man_pages_are_well_formed(self):
        for name in ["weft.1", "weft-topo.1", "fi_weft.7"]:
            result = run("groff", "-man", "-Tutf8", "-ww", SOURCE / "man" / name)
            self.assertEqual((result.returncode, result.stderr), (0, ""))


if __name__ == "__main__":
    run_tests()
