#!/usr/bin/env python3
"""`weft run`. WEFT_MPI names the prefix of another MPI, with a weft-mpi-test built for it."""
import os
import re
import signal
from pathlib import Path

from simulator import DEADLINE, run, run_tests, wait_until, weft
from support import AS_ROOT, BUILD, PLUGIN, SOURCE, Case, environment

PREFIX = os.environ.get("WEFT_MPI")
LAUNCHER = Path(PREFIX or "/usr") / "bin/mpiexec"
PROGRAM = Path(PREFIX or BUILD / "tests/mpi") / "weft-mpi-test"
IS_MPICH = LAUNCHER.resolve().name == "mpiexec.hydra"

WAIT = """
#include <mpi.h>
int main(int argc, char** argv) {
  int rank;
  MPI_Comm copy;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Barrier(copy);
  MPI_Recv(&rank, 1, MPI_INT, !rank, rank ? 85 : MPI_ANY_TAG, rank ? copy : MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
}
"""


class Command(Case):
    def settings(self, *command, **variables):
        result = self.weft(0, "run", *command, "env", "-0", **variables)
        return dict(item.split("=", 1) for item in result.stdout.split("\0")[:-1]), result.stderr

    def test_arguments_and_status_pass_unchanged(self):
        words = ["--help", "", "[a,b]", "--", "--print", "$HOME *", "run"]
        script = self.script("-show", "printf '%s\\n' \"$@\"; exit 42")
        result = self.weft(42, "run", "--", script.name, *words, PATH=self.folder)
        self.assertEqual((result.stdout.splitlines(), result.stderr), (words, ""))

    def test_signals_reach_the_command(self):
        for flags, status in [([], -signal.SIGTERM), (["--report"], 128 + signal.SIGTERM)]:
            process = self.start("run", *flags, "sh", "-c", ": >started; exec sleep 600")
            wait_until("the command", (self.folder / "started").exists)
            process.terminate()
            self.finish(process, status)
            (self.folder / "started").unlink()

    def test_wefts_folder_comes_first_and_once(self):
        found, _ = self.settings(FI_PROVIDER_PATH=f"@/own:{PLUGIN.parent}:/other")
        self.assertEqual(found["FI_PROVIDER_PATH"], f"@{PLUGIN.parent}:/own:/other")

    def test_the_users_settings(self):
        found, notes = self.settings(FI_PROVIDER="tcp", FI_PROVIDER_PATH="/own", FI_WEFT_LINGR=1,
                                     OMPI_MCA_osc="pt2pt", MPIR_CVAR_NOLOCAL=0, OTHER="kept")
        for name, value in {"FI_PROVIDER": "weft", "FI_PROVIDER_PATH": f"{PLUGIN.parent}:/own",
                            "OMPI_MCA_osc": "pt2pt", "MPIR_CVAR_NOLOCAL": "0", "OTHER": "kept",
                            "FI_LOG_LEVEL": None}.items():
            self.assertEqual(found.get(name), value, name)
        self.assertIn("FI_PROVIDER was 'tcp'", notes)
        self.assertIn("Did you mean FI_WEFT_LINGER?", notes)

    def test_the_manuals_recipes_are_the_same(self):
        """Each block is run, with a launcher that prints the settings that it was given."""
        self.script("mpiexec", 'env | grep ^MPIR_\nwhile [ $# -gt 0 ]; do\n'
                               '[ "$1" != --mca ] || echo "OMPI_MCA_$2=$3"; shift; done')
        manual = (SOURCE / "docs/clients.md").read_text()
        for heading, prefix, variables in [("Open MPI", "OMPI_", {}), ("MPICH", "MPIR_", {}),
                                           ("Tagged messages", "OMPI_", {"OMPI_MCA_pml": "cm"})]:
            recipe = re.search(f"# {heading}\n.*?```sh\n(.*?)```", manual, re.DOTALL)[1]
            given = self.succeed("sh", "-c", recipe,
                                 env=environment(PATH=f"{self.folder}:{os.environ['PATH']}"))
            found, _ = self.settings(**variables)
            del found["OMPI_MCA_mca_base_env_list_internal"]  # The recipes have -x for this.
            self.assertCountEqual(given.split(), [f"{name}={value}" for name, value in found.items()
                                                  if name.startswith(prefix)], heading)

    def test_print_is_safe_for_the_shell(self):
        odd = "/it's $(touch ran) `touch ran` \"\n\\"
        output = self.succeed("sh", "-c", 'eval "$("$0" run --print)"; printenv FI_PROVIDER_PATH',
                              weft(), env=environment(FI_PROVIDER_PATH=odd), cwd=self.folder)
        self.assertEqual(output, f"{PLUGIN.parent}:{odd}\n")
        self.assertFalse((self.folder / "ran").exists())

    def test_refusals(self):
        hydra = self.script("mpiexec.hydra", "touch ran")
        self.script("mpichversion", "echo 'MPICH Device: ch3:nemesis'")
        for status, command, cause in [
                (2, [], "COMMAND is required"), (2, ["--prnt", "true"], "argument: --prnt"),
                (127, ["./absent"], "'./absent': No such file"), (126, ["/"], "Permission denied"),
                (125, ["true", "--mca", "pml", "ucx"], "sets OMPI_MCA_pml to 'ucx'"),
                (125, ["true", "-x", "FI_PROVIDER=tcp"], "sets FI_PROVIDER to 'tcp'"),
                (125, ["true", "-genv", "FI_PROVIDER", "tcp"], "sets FI_PROVIDER to 'tcp'"),
                (125, ["--force-local", "true", "-genv", "MPIR_CVAR_NOLOCAL", "0"],
                 "sets MPIR_CVAR_NOLOCAL to '0'"),
                (125, [hydra], "built without libfabric")]:
            with self.subTest(command):
                self.assertIn(cause, self.weft(status, "run", *command).stderr)
        broken = self.library("libweft-fi.so", "int other;")
        self.assertIn("does not load",
                      self.weft(125, "run", "touch", "ran", FI_PROVIDER_PATH=broken).stderr)
        self.assertFalse((self.folder / "ran").exists())


class Report(Case):
    def report(self, status, *command, **variables):
        result = self.weft(status, "run", "--report", *command, TMPDIR=self.folder, **variables)
        self.assertEqual(list(self.folder.glob("weft-report*")), [])
        return result.stderr

    def hello(self, ending):
        """The example, with `ending` in place of its first fi_close."""
        source = (SOURCE / "examples/hello.c").read_text().replace("fi_close(", "end(")
        self.succeed("cc", "-xc", "-", "-o", self.folder / "hello", "-lfabric", "-include",
                     "stdlib.h", "-include", "unistd.h", f"-Dend(object)=({ending}, 0)",
                     "-I", SOURCE / "include", input=source)
        return "./hello"

    def test_a_job_that_never_opens_weft_is_told_so(self):
        self.assertIn("no process on this host opened", self.report(3, "sh", "-c", "exit 3"))

    def test_endpoints_that_are_left_open_count(self):
        self.assertRegex(self.report(0, self.hello("exit(0)")),
                         r"1 process on this host used weft\n +soft0\+shm +\w+ +1 transfers")

    def test_a_process_that_dies_is_not_taken_for_idle(self):
        self.assertIn("not counted: 1 process", self.report(1, self.hello("_exit(1)")))

    def test_a_slow_path_comes_once_with_its_cure(self):
        report = self.report(0, weft(), "bench", "--sizes", "1M", "--iterations", 3,
                             SOFTVERBS_PROFILE="minimal")
        self.assertRegex(report, r"soft0 +rendezvous +[1-9]\d* transfers")
        self.assertRegex(report, "connections over soft0 [2-9], reconnections 0")
        self.assertEqual(len(re.findall("slow path in 2 processes: .* no memory windows.*: "
                                        ".*FI_WEFT_WINDOWS=0", report)), 1, report)


class Jobs(Case):
    def launch(self, *arguments, flags=(), **variables):
        """Any other host is this one, with the empty environment that ssh would give it."""
        shell = self.script("ssh", 'while [ "${1#-}" != "$1" ]; do shift; done; shift\n'
                                   'exec env -i PATH="$PATH" HOME="$PWD" sh -c "$*"')
        return self.weft(
            0, "run", *flags, LAUNCHER, *arguments, PATH=f"{LAUNCHER.parent}:{os.environ['PATH']}",
            OMPI_MCA_plm_rsh_agent=shell, PRTE_MCA_plm_ssh_agent=shell, HYDRA_LAUNCHER_EXEC=shell,
            HYDRA_IFACE="near", **AS_ROOT, **variables)

    def check_job(self, *options, flags=()):
        """MPICH gives weft the traffic between hosts, and Open MPI also that within one."""
        hosts = "elsewhere,yonder" if IS_MPICH and not flags else "elsewhere:2"
        result = self.launch(
            "-host", hosts, "-n", 2, *options, "env",
            f"LD_PRELOAD={BUILD}/tests/mpi/libweft-census.so", PROGRAM, "--max-size", 65536,
            "--only", "send/all-pairs", "--only", "window/create/", "--only", "window/ops/",
            flags=flags, FI_LOG_LEVEL="info", FI_LOG_PROV="weft")
        census = re.findall(r"census: (\w+) took [1-9]\d* sends, [1-9]\d* reads", result.stdout)
        self.assertEqual(census, ["weft", "weft"], result.stdout)
        self.assertRegex(result.stderr, "connected to .* over shm")

    def test_ranks_on_another_host_use_weft(self):
        self.check_job()

    def test_with_the_launchers_own_options(self):
        self.check_job(*(["-genv", "A", "1"] if IS_MPICH else ["-x", "A=1", "--mca", "pml", "cm"]))

    def test_local_traffic_can_be_forced_through_weft(self):
        self.check_job(flags=["--force-local"])

    def run_cases(self, *options):
        result = self.launch("-host", "localhost:2", "-n", 2, PROGRAM, "--max-size", 400000,
                             "--timeout", 30, *options)
        self.assertRegex(result.stdout, r"\n[1-9]\d* passed, 0 failed")

    def test_the_report_says_whether_weft_carried_a_local_job(self):
        result = self.launch("-host", "localhost:2", "-n", 2, PROGRAM, "--only", "send/all-pairs",
                             "--max-size", 65536, flags=["--report"])
        self.assertRegex(result.stderr, "no transfer went through weft(.|\n)*--force-local"
                         if IS_MPICH else "2 processes on this host used weft")

    def test_doctor_checks_the_libfabric_that_this_mpi_loads(self):
        found = self.doctor(0, PATH=f"{LAUNCHER.parent}:{os.environ['PATH']}")
        self.expect(found, "ok", "mpi", f"it loads libfabric .*, {re.escape(PREFIX or '')}/.*weft")

    def test_stat_shows_the_ranks_and_mpis_tags(self):
        prefix = LAUNCHER.parents[1]
        compiler = (["cc", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
                    if PREFIX else ["mpicc"])
        self.succeed(*compiler, "-xc", "-", "-lmpi", "-o", self.folder / "wait", input=WAIT)
        job = self.start("run", "--force-local", LAUNCHER, "-host", "localhost:2", "-n", "2",
                         "timeout", str(DEADLINE), "./wait", OMPI_MCA_pml="cm", HYDRA_IFACE="near",
                         PATH=f"{LAUNCHER.parent}:{os.environ['PATH']}", **AS_ROOT)
        self.addCleanup(job.wait, DEADLINE)
        self.addCleanup(job.terminate)
        wanted = (r"(?s)(?=.*rank 0\); tag \w+ \(MPI tag 85, communicator [1-9]\d*\))"
                  r"(?=.*rank 1\); tag \w+ \(MPI_ANY_TAG, communicator 0\))")
        wait_until("both receives", lambda: re.match(wanted, run(weft(), "stat").stdout))

    def test_the_program_sees_its_own_mpi(self):
        self.run_cases("--components", "--only", "components/")

    def test_every_other_case_passes_with_the_defaults(self):
        """Debian's Open MPI crashes in the case that is left out, also without weft."""
        self.run_cases("--threads", *([] if PREFIX else ["--skip", "window/contended/compare-64"]))

    def test_a_rank_without_weft_stops_the_job(self):
        result = self.launch("-host", "elsewhere:2", "-n", 2, "env", "FI_PROVIDER_PATH=/none",
                             PROGRAM, "--only", "send/all-pairs",
                             flags=["--force-local"],
                             under=["sh", "-c", '! "$@"', "sh"])
        self.assertRegex(result.stdout + result.stderr, "unable to reach each other|OFI")


if __name__ == "__main__":
    run_tests()
