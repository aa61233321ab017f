#!/usr/bin/env python3
"""`weft run` and `weft doctor` with conda-forge's Intel MPI, in its activated environment."""
import os
import re

from simulator import run_tests
from support import SOURCE, Case

PREFIX = SOURCE / "build/conda/intel"
# The two MPIs have one ABI, and conda-forge has no headers for Intel's.
PROGRAM = SOURCE / "build/conda/mpich/weft-mpi-test"
ACTIVATE = PREFIX / "etc/conda/activate.d/mpivars.activate.sh"
ACTIVATED = {"under": ["sh", "-c", f'. {ACTIVATE}; exec "$@"', "sh"],
             "CONDA_PREFIX": PREFIX, "PATH": f"{PREFIX}/bin:{os.environ['PATH']}"}


class IntelMpi(Case):
    def launch(self, *command):
        result = self.weft(0, "run", "--report", "mpirun", "-host", "localhost", "-n", 2, *command,
                           I_MPI_DEBUG=1, **ACTIVATED)
        self.assertRegex(result.stdout, r"Intel\(R\) MPI(.|\n)*libfabric provider: weft")
        self.assertIn("weft: 2 processes on this host used weft", result.stderr)
        return result

    def test_every_case_passes_through_weft_within_a_host(self):
        result = self.launch(PROGRAM, "--threads", "--max-size", 400000, "--timeout", 30)
        self.assertRegex(result.stdout, r"\n[1-9]\d* passed, 0 failed")
        for protocol in ("rendezvous", "writes", "reads"):
            self.assertRegex(result.stderr, rf"{protocol} +[1-9]\d* transfers")

    def test_the_program_sees_its_own_mpi(self):
        result = self.launch(PROGRAM, "--components", "--only", "components/")
        self.assertRegex(result.stdout, r"\n[1-9]\d* passed, 0 failed")

    def test_intels_benchmarks(self):
        for program, case, protocol in [("IMB-MPI1", "Alltoall", "rendezvous"),
                                        ("IMB-RMA", "Unidir_put", "writes")]:
            result = self.launch(program, case, "-msglog", "19:20", "-iter", 5)
            self.assertRegex(result.stderr, rf"{protocol} +[1-9]\d* transfers")

    def test_doctor_checks_intels_libfabric(self):
        self.expect(self.doctor(0, **ACTIVATED), "ok", "mpi",
                    rf"Intel MPI.*\nit loads libfabric .* {re.escape(str(PREFIX))}/lib/libfabric")


if __name__ == "__main__":
    run_tests()
