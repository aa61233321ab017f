"""How each contender is run. Each gives the seconds of one message, for each piece of work."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .host import (FABTESTS, LOCAL_HINTS, NAMESPACE_ADDRESS, PLUGIN, RING_BENCH, SANDBOX, SOFT,
                   Host)
from .processes import run, run_pair
from .work import COLLECTIVE_RANKS, WINDOW, Failure, Work

Works = Sequence[Work]
UCX_SETTINGS = {"UCX_TLS": "posix,cma,self"}
RXM = "verbs;ofi_rxm"


def numbers(pattern: str, output: str) -> list[float]:
    return [float(found) for found in re.findall(pattern, output, re.MULTILINE)]


@dataclass(frozen=True)
class Provider:
    """A libfabric provider, under weft-fabtests or under Open MPI."""

    name: str
    options: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    sandboxed: bool = False

    def settings(self, host: Host) -> dict[str, str]:
        settings = {"FI_PROVIDER": self.name.replace(";", ","), **self.variables}
        if self.name == "weft":
            settings.update(FI_PROVIDER_PATH=str(host.built(PLUGIN).parent))
            if host.device != SOFT:
                settings.update(FI_WEFT_DEVICE=host.device)
        if self.name == RXM:
            settings.update(FI_VERBS_DEVICE_NAME=host.device)
        return settings

    def launcher(self, host: Host) -> list[Path]:
        if self.sandboxed:
            return [host.built(SANDBOX)]
        return host.verbs_launcher() if self.name == RXM else []

    def place(self, host: Host) -> list[str]:
        if self.name == "shm":
            return []
        return ["-s", NAMESPACE_ADDRESS] if host.device == SOFT else ["-d", host.device]

    def directly(self, host: Host, works: Works) -> list[float]:
        output = run([*self.launcher(host), host.built(FABTESTS), "bench", works[0].kind,
                      "-p", self.name, *self.place(host), *self.options, "--buffers", 1,
                      "--cpus", "{},{}".format(*host.cpus),
                      "--sizes", ",".join(str(work.size) for work in works), "--iterations",
                      ",".join(str(work.iterations(host.duration)) for work in works)],
                     host.libfabric() | self.settings(host))
        values = numbers(r"^\d+ (\S+) \S+$", output)
        return [{"latency": value, "rate": 1 / value, "bandwidth": work.size / value}[work.kind]
                * 1e-6 for work, value in zip(works, values)]

    def through_mpi(self, host: Host, works: Works) -> list[float]:
        transport = {"pml": "cm", "mtl": "ofi", "mtl_ofi_provider_include": self.name}
        preload = {"LD_PRELOAD": str(host.built(LOCAL_HINTS))} if self.name == "shm" else {}
        return mpi(host, works, transport, self.settings(host) | preload, self.launcher(host))


def mpi(host: Host, works: Works, transport: dict[str, str], settings: dict[str, str],
        launcher: list[Path]) -> list[float]:
    """Collectives may use nothing but the transport, and their ranks share the two CPUs."""
    crowded = works[0].is_collective
    parameters = {"btl": "self", **transport, "coll": "basic,libnbc,tuned,self",
                  "mpi_yield_when_idle": str(int(crowded))}
    program = [*launcher, host.mpi_bench()] + [
        word for work in works for word in
        ("stream" if work.is_stream else work.kind, work.size, work.iterations(host.duration))]
    groups = ([(COLLECTIVE_RANKS, "{},{}".format(*host.cpus))] if crowded
              else [(1, str(cpu)) for cpu in host.cpus])
    ranks = [word for count, cpus in groups
             for word in (":", "-n", count, "taskset", "-c", cpus, *program)][1:]
    output = run([host.program("mpirun"), "--allow-run-as-root", "--oversubscribe",
                  "--bind-to", "none", *ranks],
                 settings | {f"OMPI_MCA_{name}": value for name, value in parameters.items()})
    return numbers(r"^seconds (\S+)$", output)


def ucx_through_mpi(host: Host, works: Works) -> list[float]:
    transport = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
    return mpi(host, works, transport, UCX_SETTINGS, [])


def sm_through_mpi(host: Host, works: Works) -> list[float]:
    """Open MPI 4 calls it vader, a name that later releases still take."""
    return mpi(host, works, {"pml": "ob1", "btl": "self,vader"}, {}, [])


def on_our_loops(program: Path, host: Host, works: Works, settings: dict[str, str]) -> list[float]:
    """For a program of tests/bench."""
    sizes = [word for work in works for word in (work.size, work.iterations(host.duration))]
    kind = "stream" if works[0].is_stream else "latency"
    return numbers(r"^seconds (\S+)$", run([program, kind, *host.cpus, *sizes], settings))


def ucx(host: Host, works: Works) -> list[float]:
    return on_our_loops(host.ucx_bench(), host, works, UCX_SETTINGS)


def ring(host: Host, works: Works) -> list[float]:
    return on_our_loops(host.built(RING_BENCH), host, works, {})


def raw_verbs(host: Host, works: Works) -> list[float]:
    return [perftest(host, work) for work in works]


def perftest(host: Host, work: Work) -> float:
    """By default perftest sends nothing inline in a stream, or on a device it has not heard of."""
    options = (["ib_send_bw", "--output=message_rate", "--noPeak", f"--tx-depth={WINDOW}",
                f"--cq-mod={WINDOW // 4}"] if work.is_stream
               else ["ib_send_lat", "--output=latency"])
    if work.size <= (256 if host.device == SOFT else 32):
        options.append(f"--inline_size={work.size}")
    output = run_pair([*host.verbs_launcher(), *options, "--CPU-freq", "-d", host.device,
                       "-s", work.size, "-n", work.iterations(host.duration)], host.cpus, {})
    value, = numbers(r"^\s*(\d+\.\d+)\s*$", output)
    return 1e-6 / value if work.is_stream else value * 1e-6


def kernel_copy(host: Host, works: Works) -> list[float]:
    script = Path(__file__).with_name("kernel_copy.py")
    return [float(run([sys.executable, script, work.size, work.iterations(host.duration),
                       *host.cpus])) for work in works]


Runner = Callable[[Host, Works], list[float]]


@dataclass(frozen=True)
class Contender:
    directly: Runner | None
    through_mpi: Runner | None = None
    needs: str | None = None  # a program, when run directly
    on_device: bool = True

    def obstacle(self, host: Host, through_mpi: bool) -> str | None:
        """Why it cannot run, if it cannot."""
        if host.device != SOFT and not self.on_device:
            return f"it does not use {host.device}"
        if through_mpi and not self.through_mpi:
            return "it does not run under MPI"
        if not through_mpi and not self.directly:
            return "it runs only under MPI"
        if self.directly is ucx and not through_mpi and not host.has_ucx():
            return "UCX's headers are not installed"
        program = "mpirun" if through_mpi else self.needs
        return f"{program} is not installed" if program and not host.program(program) else None


def of(provider: Provider, on_device: bool = True) -> Contender:
    return Contender(provider.directly, provider.through_mpi, on_device=on_device)


def weft_with(*options: str, **variables: str) -> Contender:
    return Contender(Provider("weft", options, variables).directly)


USUAL = ("weft", "shm", "ucx", "ring", "sm", "soft0", "rxm", "verbs")
CONTENDERS = {
    "weft": of(Provider("weft")),
    "soft0": of(Provider("weft", variables={"FI_WEFT_DEVICE": SOFT}), on_device=False),
    "rxm": of(Provider(RXM)),
    "verbs": Contender(raw_verbs, needs="ib_send_lat"),
    "shm": of(Provider("shm"), on_device=False),
    "ucx": Contender(ucx, ucx_through_mpi, on_device=False),
    "ring": Contender(ring, on_device=False),
    "sm": Contender(None, sm_through_mpi, on_device=False),
    "sandbox": of(Provider("weft", sandboxed=True), on_device=False),
    "copy": Contender(kernel_copy, on_device=False),
    "unmatched": weft_with("--unmatched", "1000"),
    "unexpected": weft_with("--unexpected", "1000"),
    "spin": weft_with("--threading", "safe", FI_WEFT_LOCK="spin"),
    "mutex": weft_with("--threading", "safe", FI_WEFT_LOCK="mutex"),
    "no-windows": weft_with(FI_WEFT_WINDOWS="0", FI_WEFT_SHARED_MEMORY="0"),
}


def measure(host: Host, name: str, works: Works, through_mpi: bool) -> list[float]:
    runner = CONTENDERS[name].through_mpi if through_mpi else CONTENDERS[name].directly
    assert runner
    try:
        seconds = runner(host, works)
    except (ValueError, ZeroDivisionError) as error:
        raise Failure(f"cannot read the output of {name}: {error}") from None
    if len(seconds) != len(works) or min(seconds) <= 0:
        raise Failure(f"{name} gave the times {seconds} for {', '.join(map(str, works))}")
    return seconds
