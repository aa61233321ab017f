#!/usr/bin/env python3
"""What takes minutes: builds from a clone of the last commit, and a whole validation."""
import re
import shutil

from install_test import Installed
from simulator import run_tests
from support import SOURCE, Case


class FromGit(Case):
    def clone(self, place):
        self.succeed("git", "clone", "--quiet", f"file://{SOURCE}", self.folder / place)
        return self.folder / place

    def test_debian_package(self):
        """It is laid over this mount namespace's /usr, and so never installed on the host."""
        clone = self.clone("weft")
        self.slowly("dpkg-buildpackage", "--build=binary", "--no-sign", cwd=clone)
        self.assertEqual(self.succeed("git", "-C", clone, "status", "--short"), "")
        shutil.rmtree(clone)
        package, = self.folder.glob("weft_*.deb")
        self.assertIn("Inst weft", self.succeed("apt-get", "install", "--simulate", package))
        self.succeed("dpkg", "--extract", package, self.folder / "root")
        self.mount("-t", "overlay", "-o", f"lowerdir={self.folder}/root/usr:/usr", "none", "/usr")
        version = self.succeed("dpkg-deb", "--field", package, "Version")
        self.assertEqual(self.succeed("/usr/bin/weft", "--version"), f"weft {version}")
        self.assertIn("provider: weft", self.weft(0, program="fi_info", FI_PROVIDER="weft").stdout)
        self.expect(self.doctor(0, program="/usr/bin/weft"), "ok", "plug-in", r"^/usr/lib/\S+ \|")
        self.run_mpi_job("/usr/bin/weft")

    def test_subproject_of_the_manual(self):
        self.clone("subprojects/weft")
        shutil.copy(SOURCE / "examples/hello.c", self.folder)
        manual = (SOURCE / "docs/installing.md").read_text()
        lines = re.search("```meson\n(.*?)```", manual, re.DOTALL)[1]
        (self.folder / "meson.build").write_text(f"project('client', 'c')\n{lines}")
        self.slowly("meson", "setup", "build", "--force-fallback-for=weft", "-Dbuildtype=plain",
                    "-Dunity=on", "-Dunity_size=100", "-Dweft:fabtests=disabled",
                    "-Dweft:mgmt=disabled", "-Dweft:static_libstdcxx=true", cwd=self.folder)
        self.slowly("meson", "compile", "-C", "build", "-j1", cwd=self.folder)
        self.assertIn("Hello from weft", self.slowly("meson", "test", "-C", "build", "--verbose",
                                                     cwd=self.folder))
        built = self.folder / "build/subprojects/weft"
        self.assertNotIn("libstdc++",
                         self.succeed("readelf", "-d", built / "prov/verbs/libweft-fi.so"))
        self.run_mpi_job(built / "tools/weft")


class Validation(Installed):
    def test_soft0_passes(self):
        report = self.slowly(self.prefix / "bin/weft-validate", "soft0", cwd=self.folder)
        self.assertRegex(report, r"(?s)\n[1-9]\d+ passed, 0 failed.*Latency.*Result: passed\n$")


if __name__ == "__main__":
    run_tests()
