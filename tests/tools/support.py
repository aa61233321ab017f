"""What the tests of the `weft` command share. They run in the namespaces of tests/tools.sh."""
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from simulator import DEADLINE, run, weft

BUILD = Path(os.environ["WEFT_BUILD"]).resolve()
PLUGIN = BUILD / "prov/verbs/libweft-fi.so"
STAND_IN_GPU = {"LD_LIBRARY_PATH": BUILD / "tests/hmem"}
SOURCE = Path(__file__).resolve().parents[2]
LONG_DEADLINE = 1500
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}
OWN_ADDRESS = "198.51.100.1"


def environment(**changes):
    kept = {name: value for name, value in os.environ.items()
            if not name.startswith(("FI_", "OMPI_", "MPIR_", "PMIX_", "SOFTVERBS_"))}
    return kept | {name: str(value) for name, value in changes.items()}


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def succeed(self, *command, **options):
        result = run(*command, **options)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def slowly(self, *command, cwd):
        result = subprocess.run(command, cwd=cwd, env=environment(), timeout=LONG_DEADLINE,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.assertEqual(result.returncode, 0, result.stdout[-5000:])
        return result.stdout

    def mount(self, *arguments):
        self.succeed("mount", "--no-mtab", *arguments)
        self.addCleanup(self.succeed, "umount", "--no-mtab", "--lazy",
                        arguments[-1])

    def weft(self, status, *arguments, under=(), program=None, before=None, **variables):
        result = run(*under, program or weft(), *arguments, cwd=self.folder, preexec_fn=before,
                     env=environment(**variables))
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def start(self, *arguments, **variables):
        process = self.enterContext(subprocess.Popen(
            [weft(), *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
            cwd=self.folder, env=environment(**variables)))
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status):
        output, errors = process.communicate(timeout=DEADLINE)
        self.assertEqual(process.returncode, status, output + errors)
        return output, errors

    def script(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def library(self, name, source, *options):
        """Compiles a stand-in for a library, and returns its folder."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        self.succeed("cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / name, *options,
                     input=source)
        return folder

    def run_mpi_job(self, program):
        result = self.weft(0, "run", "mpirun", "--oversubscribe", "-n", 2,
                           BUILD / "tests/mpi/weft-mpi-test", "--only", "send/all-pairs",
                           program=program, FI_LOG_LEVEL="info", FI_LOG_PROV="weft", **AS_ROOT)
        self.assertRegex(result.stderr, ":weft:.* connected to .* over shm")

    def doctor(self, status, *arguments, **options):
        """By default with no MPI to look at, which saves time."""
        options.setdefault("PATH", self.folder)
        if under := options.get("under"):
            options["under"] = [shutil.which(under[0]), *under[1:]]
        report = json.loads(self.weft(status, "doctor", "--json", *arguments, **options).stdout)
        self.assertEqual(report["can_run"], status == 0)
        return report["findings"]

    def expect(self, findings, level, check, pattern):
        """The pattern is matched against each finding's message and cure."""
        self.assertRegex("\n".join(f"{found['message']} | {found['cure']}" for found in findings
                                   if (found["level"], found["check"]) == (level, check)),
                         pattern, findings)
