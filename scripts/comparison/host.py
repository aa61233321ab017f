"""Finds or installs the build and the peers, and describes them."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .processes import own_settings, run
from .work import Failure

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "build/release"
PEERS = ROOT / "build/conda/peers"
SOFT = "soft0"
NAMESPACE_ADDRESS = "192.0.2.1"  # of tests/programs.sh; libfabric's verbs ignores loopback

FABTESTS = "fabtests/weft-fabtests"
PLUGIN = "prov/verbs/libweft-fi.so"
PRELOAD = "softverbs/preload/libsoftverbs-preload.so"
MPI_BENCH = "tests/mpi/weft-mpi-bench"
RING_BENCH = "tests/bench/weft-ring-bench"
UCX_BENCH = "tests/bench/weft-ucx-bench"
SANDBOX = "tests/bench/weft-sandbox"
LOCAL_HINTS = "tests/mpi/libweft-local-hints.so"
PACKAGES = ("catch2 libcli11-dev libfmt-dev libibumad-dev libibmad-dev nlohmann-json3-dev "
            "iproute2 libucx-dev perftest python3-matplotlib")


def say(text: str) -> None:
    print(f"compare: {text}", file=sys.stderr)


def check_device(name: str) -> None:
    known = [SOFT, *sorted(path.name for path in Path("/sys/class/infiniband").glob("*"))]
    if name not in known:
        raise Failure(f"there is no device {name!r}; this host has {', '.join(known)}")


def build_release() -> None:
    script = (f"source scripts/lib/setup.sh && require_packages {PACKAGES} && "
              f"build release {FABTESTS} {PLUGIN} {PRELOAD} {MPI_BENCH} {LOCAL_HINTS} "
              f"{RING_BENCH} {SANDBOX} {UCX_BENCH}")
    if subprocess.run(["bash", "-c", script], cwd=ROOT, stdout=sys.stderr).returncode != 0:
        raise Failure("the release build failed")


def install_peers() -> bool:
    """Whether conda-forge's peers are there. Removing their folder fetches the newest again."""
    if (PEERS / "complete").exists():
        return True
    if not shutil.which("micromamba"):
        say("micromamba is missing, so the peers are this system's, which may be old")
        return False
    say(f"installing the newest libfabric, UCX and Open MPI from conda-forge in {PEERS}")
    shutil.rmtree(PEERS, ignore_errors=True)
    run(["micromamba", "create", "--yes", "--quiet", "--prefix", PEERS, "--override-channels",
         "--channel", "conda-forge", "libfabric", "ucx", "openmpi"], deadline=900)
    (PEERS / "complete").touch()
    return True


def run_again_isolated(arguments: list[str]) -> None:
    """perftest and mpirun listen on every interface, so they get no real one."""
    unshare = ["unshare", "--net", "--map-root-user"]
    try:
        run([*unshare, "true"])
    except Failure as failure:
        raise Failure(f"cannot make a network namespace; {failure}") from None
    os.execvp("unshare", [*unshare, "bash", "-c", 'source "$0" && raise_interfaces && exec "$@"',
                          str(ROOT / "tests/programs.sh"), sys.executable, *arguments])


@dataclass(frozen=True)
class Host:
    build: Path
    conda: bool
    device: str
    cpus: tuple[int, int]
    duration: float  # of the timed part of one run, roughly

    def built(self, name: str) -> Path:
        if not (self.build / name).exists():
            raise Failure(f"{self.build} has no {name}: build it, or leave out --build")
        return self.build / name

    def program(self, name: str) -> str | None:
        if self.conda and (PEERS / "bin" / name).exists():
            return str(PEERS / "bin" / name)
        return shutil.which(name)

    def libfabric(self) -> dict[str, str]:
        """Every provider runs under the same libfabric, weft included."""
        return {"LD_PRELOAD": str(PEERS / "lib/libfabric.so.1")} if self.conda else {}

    def verbs_launcher(self) -> list[Path]:
        """What a program of plain verbs needs in front of it to see the device."""
        return [self.built(PRELOAD).with_name("softverbs-run")] if self.device == SOFT else []

    def for_peers(self, name: str, source: str, *libraries: str) -> Path:
        """A benchmark of the build, or the same compiled for the peers that were installed."""
        if not self.conda:
            return self.built(name)
        program = PEERS / Path(name).name
        changed = max(path.stat().st_mtime for path in (ROOT / source).parent.iterdir())
        if not program.exists() or program.stat().st_mtime < changed:
            run(["g++", "-std=c++20", "-O3", "-DOMPI_SKIP_MPICXX", "-I", ROOT, "-isystem",
                 PEERS / "include", ROOT / source, "-o", program, "-L", PEERS / "lib",
                 f"-Wl,-rpath,{PEERS}/lib", *libraries])
        return program

    def mpi_bench(self) -> Path:
        return self.for_peers(MPI_BENCH, "tests/mpi/bench/main.cpp", "-lmpi")

    def has_ucx(self) -> bool:
        return self.conda or (self.build / UCX_BENCH).exists()

    def ucx_bench(self) -> Path:
        return self.for_peers(UCX_BENCH, "tests/bench/ucx.cpp", "-lucp", "-lucs")

    def version(self, package: str, *command: str) -> str:
        for record in PEERS.glob(f"conda-meta/{package}-[0-9]*.json") if self.conda else ():
            return record.name.split("-")[-2] + " (conda-forge)"
        if not shutil.which(command[0]):
            return "not found"
        # perftest prints its version and then fails.
        said = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
        number = re.search(r"\d+(\.\d+)+", said)
        return f"{number[0] if number else 'unknown'} (system)"

    def describe(self) -> dict[str, str]:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        return {
            "device": self.device + (", a software device" if self.device == SOFT else ""),
            "processor": f"{model[1] if model else platform.machine()}, "
                         f"CPUs {self.cpus[0]} and {self.cpus[1]}",
            "kernel": platform.release(),
            "libfabric": self.version("libfabric", "pkg-config", "--modversion", "libfabric"),
            "UCX": self.version("ucx", "pkg-config", "--modversion", "ucx"),
            "Open MPI": self.version("openmpi", "mpirun", "--version"),
            "perftest": self.version("perftest", "ib_send_lat", "--version"),
            **own_settings()}
