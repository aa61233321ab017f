"""The speed that weft must reach: what to run for each target, and how to judge it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .results import Series, Spread
from .rounds import Heat, heats_over
from .work import COLLECTIVES, MIB, Work

LATENCY, RATE, LARGE = Work("latency", 8), Work("rate", 8), Work("bandwidth", MIB)
EVERY_SIZE = [1 << power for power in range(3, 23)]
SMALL = range(64, 1025)
ONE_HOST = ("weft", "shm", "ucx")

HEATS = [
    Heat("device", (LATENCY,), ("soft0", "rxm", "verbs")),
    Heat("device", (RATE,), ("soft0", "rxm")),
    Heat("host", (RATE,), (*ONE_HOST, "ring")),
    *heats_over("sizes", "latency", EVERY_SIZE, (*ONE_HOST, "ring")),
    *heats_over("sizes", "bandwidth", EVERY_SIZE, (*ONE_HOST, "ring")),
    Heat("mpi", (LATENCY,), ("weft", "ucx", "sm"), through_mpi=True),
    Heat("mpi", (RATE,), ("weft", "ucx", "sm"), through_mpi=True),
    Heat("sandbox", (Work("latency", MIB),), ("sandbox", "ring")),
    Heat("sandbox", (LARGE,), ("sandbox", "ring")),
    Heat("copy", (LARGE,), ("weft", "copy")),
    Heat("queues", (LATENCY,), ("weft", "unmatched", "unexpected")),
    Heat("locks", (LATENCY,), ("weft", "spin", "mutex")),
    Heat("collectives", COLLECTIVES, ("weft", "shm"), through_mpi=True),
]
GROUPS = tuple(dict.fromkeys(heat.group for heat in HEATS))


@dataclass(frozen=True)
class Target:
    title: str
    group: str
    kind: str | None  # of the group's work; None for all of it
    names: tuple[str, ...]  # the contenders that `figure` is given
    figure: Callable[..., Spread | None]
    must: float | None
    aim: float | None = None
    at_least: bool = False
    sizes: range = range(1 << 62)

    def reaches(self, spread: Spread, bound: float) -> bool:
        return spread.median >= bound if self.at_least else spread.median <= bound


def against_the_better(series: Series, name: str, *peers: str) -> Spread:
    """The better peer by medians. Choosing anew in each round would pick the luckier one."""
    return max((series.slowdown(name, peer) for peer in peers), key=lambda spread: spread.median)


TARGETS = [
    Target("soft0: 8 B latency / rxm", "device", "latency", ("soft0", "rxm"), Series.ratio, 1),
    Target("soft0: 8 B rate / rxm", "device", "rate", ("soft0", "rxm"), Series.ratio, 3, None,
           True),
    Target("8 B rate / UCX", "host", "rate", ("weft", "ucx"), Series.ratio, 1.25, None, True),
    Target("8 B rate / the ring", "host", "rate", ("weft", "ring"), Series.ratio, None, 0.85, True),
    Target("Latency / the better of shm and UCX", "sizes", "latency", ONE_HOST,
           against_the_better, 1, 0.9),
    Target("The same, from 64 B to 1 KiB", "sizes", "latency", ONE_HOST, against_the_better, 0.85,
           sizes=SMALL),
    Target("Latency / the ring, from 64 B to 1 KiB", "sizes", "latency", ("weft", "ring"),
           Series.ratio, None, 1.1, sizes=SMALL),
    Target("The better of shm and UCX / bandwidth", "sizes", "bandwidth", ONE_HOST,
           against_the_better, 1, 0.8),
    Target("The same, from 1 MiB", "sizes", "bandwidth", ONE_HOST, against_the_better, 1, 0.5,
           sizes=range(MIB, 1 << 62)),
    Target("Open MPI: 8 B latency / pml ucx", "mpi", "latency", ("weft", "ucx"), Series.ratio, 1),
    Target("Open MPI: 8 B rate / pml ucx", "mpi", "rate", ("weft", "ucx"), Series.ratio, 0.85, 1,
           True),
    Target("1 MiB in a sandbox, time / the ring", "sandbox", None, ("sandbox", "ring"),
           Series.slowdown, 1.15),
    Target("1 MiB bandwidth / one kernel copy", "copy", None, ("weft", "copy"), Series.ratio,
           0.95, 1.5, True),
    Target("Latency behind 1,000 unmatched receives / none", "queues", None,
           ("unmatched", "weft"), Series.ratio, 1.25),
    Target("Latency behind 1,000 unexpected messages / none", "queues", None,
           ("unexpected", "weft"), Series.ratio, 1.25),
    Target("Latency with the spinlock / no-op", "locks", None, ("spin", "weft"), Series.ratio,
           1.25),
    Target("Latency with the mutex / no-op", "locks", None, ("mutex", "weft"), Series.ratio, 1.5),
    Target("Collectives, 8 ranks on 2 cores / shm", "collectives", None, ("weft", "shm"),
           Series.slowdown, 1),
]


@dataclass(frozen=True)
class Verdict:
    target: Target
    spread: Spread | None  # None if it was not measured
    worst: Work | None  # where there was more than one piece of work

    def holds(self, bound: float | None) -> bool | None:
        if bound is None or self.spread is None:
            return None
        return self.target.reaches(self.spread, bound)


def judge(target: Target, results: Sequence[Series]) -> Verdict:
    """A target that covers several pieces of work is judged by the worst."""
    figures = [(spread, series.work) for series in results
               if series.group == target.group and target.kind in (None, series.work.kind)
               and series.work.size in target.sizes and set(target.names) <= set(series.seconds)
               and (spread := target.figure(series, *target.names))]
    if not figures:
        return Verdict(target, None, None)
    spread, work = (min if target.at_least else max)(figures, key=lambda pair: pair[0].median)
    return Verdict(target, spread, work if len(figures) > 1 else None)


def judge_all(groups: Sequence[str], results: Sequence[Series]) -> list[Verdict]:
    return [judge(target, results) for target in TARGETS if target.group in groups]
