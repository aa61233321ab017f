#!/usr/bin/env python3
"""What it takes to get weft into a client: Mercury's name for it, and a newer libfabric."""
import shutil
import sys

from simulator import run_tests, weft
from support import BUILD, PLUGIN, Case

DECLARED_VERSION = """
import ctypes, sys
entry = ctypes.CDLL(sys.argv[1]).fi_prov_ini
entry.restype = ctypes.POINTER(ctypes.c_uint32)
print("%d.%d" % divmod(entry()[1], 1 << 16))
"""


class AsRxm(Case):
    def listed(self, status, *flags, provider):
        return self.weft(status, "run", *flags, "fi_info", "-p", provider).stdout

    def test_mercurys_calls_run_under_the_name(self):
        result = self.weft(0, "run", "--as-rxm", "--report", BUILD / "tests/weft-tests", "Mercury*",
                           WEFT_TEST_AS_RXM=1, FI_LOG_LEVEL="warn")
        self.assertIn("in 1 test case", result.stdout)
        self.assertRegex(result.stderr, ":weft:.* verbs;ofi_rxm is weft")
        self.assertRegex(result.stderr, "reads +1 transfers +8 bytes")

    def test_only_that_name_gets_it_and_only_on_request(self):
        self.assertIn("FI_PROTO_RXM", self.listed(0, "--as-rxm", provider="verbs;ofi_rxm"))
        self.assertNotIn("ofi_rxm", self.listed(0, "--as-rxm", provider="weft"))
        self.assertNotIn("ofi_rxm", self.weft(0, "run", "--as-rxm", "fi_info").stdout)
        self.listed(61, "--as-rxm", provider="tcp;ofi_rxm")
        self.weft(61, "-p", "verbs;ofi_rxm", program="fi_info", FI_PROVIDER_PATH=PLUGIN.parent)

    def test_settings_reach_weft_through_the_alias_alone(self):
        result = self.weft(61, "-p", "verbs;ofi_rxm", program="fi_info", FI_WEFT_DEVICE="absent0",
                           FI_PROVIDER_PATH=PLUGIN.parent / "as-rxm", FI_LOG_LEVEL="warn")
        self.assertIn("FI_WEFT_DEVICE names 'absent0'", result.stderr)

    def test_a_missing_alias_is_named(self):
        shutil.copy(PLUGIN, self.folder)
        result = self.weft(125, "run", "--as-rxm", weft(), FI_PROVIDER_PATH=self.folder)
        self.assertIn("libweft-as-rxm-fi.so is missing", result.stderr)


class NextLibfabric(Case):
    def test_weft_declares_any_later_2x(self):
        for library, declared in [("1, 17", "2.6"), ("2, 7", "2.7"), ("3, 0", "2.65535")]:
            folder = self.library("version.so", "#include <rdma/fabric.h>\n"
                                  f"uint32_t fi_version(void) {{ return FI_VERSION({library}); }}")
            result = self.weft(0, "-c", DECLARED_VERSION, PLUGIN, program=sys.executable,
                               LD_PRELOAD=folder / "version.so")
            self.assertEqual(result.stdout.strip(), declared)


if __name__ == "__main__":
    run_tests()
