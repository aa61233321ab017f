#!/usr/bin/env python3
"""The installed files, moved to another folder, with the build's own hidden."""
import os
import shutil

from simulator import run_tests
from support import BUILD, SOURCE, Case, environment


class Installed(Case):
    def setUp(self):
        super().setUp()
        staged, self.prefix = self.folder / "staged", self.folder / "moved"
        self.succeed("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", staged)
        shutil.move(next(staged.rglob("bin")).parent, self.prefix)
        self.program = self.prefix / "bin/weft"
        self.plugin = next(self.prefix.rglob("libweft-fi.so"))
        for built in ("prov", "mgmt", "softverbs"):
            self.mount("-t", "tmpfs", "none", BUILD / built)


class Moved(Installed):
    def test_commands_and_man_pages(self):
        link = self.folder / "link"
        link.symlink_to(self.program)
        found = self.doctor(0, program=link)
        self.expect(found, "ok", "plug-in", f"^{self.plugin}, which `weft run` shows")
        self.assertIn("libsoftverbs-preload", self.succeed(
            self.prefix / "bin/softverbs-run", "cat", "/proc/self/maps"))
        self.assertEqual({page.name for page in self.prefix.glob("share/man/man?/*")},
                         {"weft.1", "weft-topo.1", "fi_weft.7"})
        self.run_mpi_job(self.program)

    def test_example_builds_with_pkg_config(self):
        search = environment(PKG_CONFIG_PATH=self.plugin.parents[1] / "pkgconfig")
        flags = self.succeed("pkg-config", "--cflags", "--libs", "weft", env=search).split()
        folder = self.succeed("pkg-config", "--variable=providerdir", "weft", env=search).strip()
        hello = self.folder / "hello"
        self.succeed("cc", "-Wall", "-Wextra", "-Werror", SOURCE / "examples/hello.c", "-o", hello,
                     *flags)
        self.assertEqual(self.weft(0, program=hello, FI_PROVIDER_PATH=folder).stdout,
                         "Hello from weft on soft0\n")
        self.assertIn("fi_getinfo", self.weft(1, program=hello, FI_PROVIDER_PATH="/none").stderr)

    def test_validation_reports_a_failure(self):
        validate = self.prefix / "bin/weft-validate"
        self.assertRegex(self.weft(1, "mlx5_9", program=validate, PATH=os.defpath).stdout,
                         "names 'mlx5_9'(.|\n)*Result: FAILED in doctor\n$")
        self.assertIn("DEVICE", self.weft(2, "soft0", "--listen", program=validate).stderr)


if __name__ == "__main__":
    run_tests()
