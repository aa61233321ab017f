"""Draws the results as SVG: a panel for each kind, with medians and the band of the quartiles."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib  # type: ignore
from matplotlib.figure import Figure  # type: ignore

from .contenders import CONTENDERS
from .report import heading, plain, row_name
from .results import Series
from .work import size_text

# Text stays text, and dollar signs in it are not formulas.
STYLE = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "weft", "font.size": 9}
MARKERS = "os^vDx+*<>p"


def colour(name: str) -> str:
    return f"C{list(CONTENDERS).index(name)}"


def draw_curves(axes: Any, rows: Sequence[Series]) -> None:
    sizes = [row.work.size for row in rows]
    for name in rows[0].seconds:
        spreads = [row.spread(name) for row in rows]
        axes.plot(sizes, [spread.median for spread in spreads], label=name, color=colour(name),
                  marker=MARKERS[list(CONTENDERS).index(name)], markersize=3)
        axes.fill_between(sizes, [spread.low for spread in spreads],
                          [spread.high for spread in spreads], color=colour(name), alpha=0.15,
                          linewidth=0)
    axes.set(xscale="log", yscale="log", xlabel="Message size")
    ticks = sizes[::-(-len(sizes) // 10)]
    axes.set_xticks(ticks, list(map(size_text, ticks)), rotation=45)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def draw_bars(axes: Any, rows: Sequence[Series]) -> None:
    width = 0.8 / len(rows[0].seconds)
    for index, name in enumerate(rows[0].seconds):
        spreads = [row.spread(name) for row in rows]
        axes.bar([place - 0.4 + (index + 0.5) * width for place in range(len(rows))],
                 [spread.median for spread in spreads], width, label=name, color=colour(name),
                 yerr=[[max(0, spread.median - spread.low) for spread in spreads],
                       [max(0, spread.high - spread.median) for spread in spreads]])
    axes.set_xticks(range(len(rows)), [row_name(row.work) for row in rows], rotation=45)
    if len(rows) > 1:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()


def draw(about: dict[str, str], results: Sequence[Series], path: Path) -> None:
    panels: dict[str, list[Series]] = {}
    for series in results:
        panels.setdefault(heading(series), []).append(series)
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    lines = -(-len(panels) // columns)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(4.2 * columns, 3.8 * lines + 0.5), layout="constrained")
        for number, (title, rows) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(lines, columns, number, title=title, ylabel=rows[0].work.unit)
            over_sizes = len(rows) > 1 and not rows[0].work.is_collective
            (draw_curves if over_sizes else draw_bars)(axes, rows)
            axes.set_axisbelow(True)
            axes.grid(alpha=0.3)
            axes.legend()
        caption = "; ".join(plain(f"{name}: {value}") for name, value in about.items())
        figure.supxlabel(fill(caption, 65 * columns), fontsize=8)
        figure.savefig(path, format="svg", metadata={"Date": None})
