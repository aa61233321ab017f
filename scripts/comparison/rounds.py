"""Interleaves the contenders, so that what disturbs one run is likely to disturb its rivals'."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .results import Series
from .work import Work

# Starting a contender takes longer than measuring one size, so a run measures a few.
SIZES_IN_A_RUN = 7


@dataclass(frozen=True)
class Heat:
    """Work that each contender does in one run, straight after the other contenders."""

    group: str
    works: tuple[Work, ...]
    contenders: tuple[str, ...]
    through_mpi: bool = False


def heats_over(group: str, kind: str, sizes: Sequence[int], contenders: tuple[str, ...],
               through_mpi: bool = False) -> list[Heat]:
    works = tuple(Work(kind, size) for size in sizes)
    return [Heat(group, works[start:start + SIZES_IN_A_RUN], contenders, through_mpi)
            for start in range(0, len(works), SIZES_IN_A_RUN)]


def order(contenders: Sequence[str], round_number: int) -> list[str]:
    """Rotates each round, and turns round after each full rotation."""
    turns, shift = divmod(round_number, len(contenders))
    names = list(reversed(contenders) if turns % 2 and len(contenders) > 2 else contenders)
    return names[shift:] + names[:shift]


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def run_rounds(heats: Sequence[Heat], rounds: int,
               measure: Callable[[str, Sequence[Work], bool], list[float]]) -> list[Series]:
    """A round goes through every heat, which spreads each heat's rounds over the whole time."""
    results = [[Series(heat.group, work, {name: [] for name in heat.contenders})
                for work in heat.works] for heat in heats]
    try:
        for round_number in range(rounds):
            for heat, rows in zip(heats, results):
                show_progress(f"Round {round_number + 1} of {rounds}: {heat.works[0]}")
                for name in order(heat.contenders, round_number):
                    for row, seconds in zip(rows, measure(name, heat.works, heat.through_mpi)):
                        row.seconds[name].append(seconds)
    finally:
        show_progress("")
    return [row for rows in results for row in rows]
