"""Measurements and their statistics. A ratio is always taken within one round."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .work import Work


@dataclass(frozen=True)
class Spread:
    low: float  # the first quartile
    median: float
    high: float  # the third
    rounds: int

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        """The inclusive method never puts a quartile outside what was measured."""
        low, median, high = (statistics.quantiles(values, method="inclusive") if len(values) > 1
                             else [values[0]] * 3)
        return Spread(low, median, high, len(values))


@dataclass(frozen=True)
class Series:
    """One piece of work: each contender's seconds for one message, round by round."""

    group: str
    work: Work
    seconds: dict[str, list[float]]

    def values(self, name: str) -> list[float]:
        return [self.work.value(seconds) for seconds in self.seconds[name]]

    def spread(self, name: str) -> Spread:
        return Spread.of(self.values(name))

    def ratio(self, name: str, other: str) -> Spread:
        """In the work's unit, so lower is better for a latency, and higher for a stream."""
        return Spread.of([a / b for a, b in zip(self.values(name), self.values(other))])

    def slowdown(self, name: str, other: str) -> Spread:
        """In time, so lower is always better."""
        return Spread.of([a / b for a, b in zip(self.seconds[name], self.seconds[other])])

    def ratios(self) -> dict[str, Spread]:
        """The first contender against each of the others."""
        first, *others = self.seconds
        return {f"{first}/{other}": self.ratio(first, other) for other in others}
