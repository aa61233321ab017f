"""The results as Markdown tables and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby

from .results import Series, Spread
from .targets import Verdict
from .work import Work, size_text


def plain(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    lines.insert(1, "|" + "|".join("-" * (width + 2) for width in widths) + "|")
    return "\n".join(lines)


def three_digits(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def value_text(spread: Spread) -> str:
    return "{1} ({0}-{2})".format(*map(three_digits, (spread.low, spread.median, spread.high)))


def ratio_text(spread: Spread) -> str:
    return f"{spread.median:.2f} ({spread.low:.2f} to {spread.high:.2f})"


def heading(series: Series) -> str:
    work = series.work
    parts = dict.fromkeys([series.group] if work.is_collective else [series.group, work.kind])
    title = ", ".join(filter(None, parts))
    return (f"{title[0].upper()}{title[1:]} in {work.unit} "
            f"({'higher' if work.is_stream else 'lower'} is better)")


def row_name(work: Work) -> str:
    return str(work) if work.is_collective else size_text(work.size)


def series_table(rows: Sequence[Series]) -> str:
    return table([["", *rows[0].seconds, *rows[0].ratios()]] + [
        [row_name(row.work), *(value_text(row.spread(name)) for name in row.seconds),
         *map(ratio_text, row.ratios().values())] for row in rows])


def bound_text(verdict: Verdict, bound: float | None, words: tuple[str, str]) -> str:
    if bound is None:
        return ""
    holds = verdict.holds(bound)
    return (f"{'>=' if verdict.target.at_least else '<='} {bound:g}"
            + ("" if holds is None else f": {words[holds]}"))


def targets_table(verdicts: Sequence[Verdict]) -> str:
    return table([["Target", "Measured", "Rounds", "Must reach", "Aim"]] + [
        [verdict.target.title + (f", worst: {row_name(verdict.worst)}" if verdict.worst else ""),
         ratio_text(verdict.spread) if verdict.spread else "not measured",
         str(verdict.spread.rounds if verdict.spread else 0),
         bound_text(verdict, verdict.target.must, ("MISSED", "holds")),
         bound_text(verdict, verdict.target.aim, ("not yet", "reached"))] for verdict in verdicts])


def as_text(about: dict[str, str], results: Sequence[Series], verdicts: Sequence[Verdict]) -> str:
    parts = ["\n".join(plain(f"{name}: {value}") for name, value in about.items()),
             "Each figure is a median, with its quartiles. Ratios are taken within each round."]
    for title, rows in groupby(results, heading):
        parts += [title, series_table(list(rows))]
    if verdicts:
        parts.append(targets_table(verdicts))
    return "\n\n".join(parts)


def as_json(about: dict[str, str], results: Sequence[Series], verdicts: Sequence[Verdict]) -> str:
    return json.dumps({
        "about": about,
        "results": [{
            "group": row.group, "kind": row.work.kind, "bytes": row.work.size,
            "unit": row.work.unit, "seconds": row.seconds,
            "values": {name: asdict(row.spread(name)) for name in row.seconds},
            "ratios": {name: asdict(ratio) for name, ratio in row.ratios().items()},
        } for row in results],
        "targets": [{
            "title": verdict.target.title, "worst": verdict.worst and str(verdict.worst),
            "measured": verdict.spread and asdict(verdict.spread),
            "at_least": verdict.target.at_least,
            "must": verdict.target.must, "holds": verdict.holds(verdict.target.must),
            "aim": verdict.target.aim, "aim_reached": verdict.holds(verdict.target.aim),
        } for verdict in verdicts]}, indent=1) + "\n"
