"""What is measured: kinds of work, their units, and how many iterations make a short run."""

from dataclasses import dataclass

WINDOW = 64  # as in fabtests/bench.cpp and tests/mpi/bench
KIB, MIB = 1 << 10, 1 << 20
PAIR_KINDS = ("latency", "rate", "bandwidth")
COLLECTIVE_RANKS = 8


class Failure(Exception):
    """Ends the command, with this message."""


@dataclass(frozen=True)
class Work:
    kind: str  # one of PAIR_KINDS, or a collective
    size: int

    @property
    def is_stream(self) -> bool:
        return self.kind in ("rate", "bandwidth")

    @property
    def is_collective(self) -> bool:
        return self.kind not in PAIR_KINDS

    @property
    def unit(self) -> str:
        return {"rate": "M/s", "bandwidth": "GB/s"}.get(self.kind, "us")

    def value(self, seconds: float) -> float:
        """The seconds of one message or collective, in this work's unit."""
        if not self.is_stream:
            return seconds * 1e6
        return (1e-6 if self.kind == "rate" else self.size * 1e-9) / seconds

    def iterations(self, duration: float) -> int:
        """The same count for every contender, from a rough guess at the cost of each."""
        copy = self.size / 8e9
        if self.is_stream:
            return WINDOW * max(1, round(duration / (1e-7 + copy) / WINDOW))
        if self.is_collective:
            return max(10, round(duration / (5e-5 + COLLECTIVE_RANKS ** 2 * copy)))
        return max(10, round(duration / (2 * (4e-7 + 2 * copy))))

    def __str__(self) -> str:
        return self.kind if self.kind == "barrier" else f"{size_text(self.size)} {self.kind}"


COLLECTIVES = (Work("barrier", 0), Work("allreduce", 8), Work("allreduce", 64 * KIB),
               Work("bcast", 8), Work("bcast", 64 * KIB), Work("alltoall", 8),
               Work("alltoall", 64 * KIB))


def size_text(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size >= unit and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"
