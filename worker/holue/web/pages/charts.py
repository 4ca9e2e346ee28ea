"""A chart: the geometry of its SVG bars, and the same values as a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Bar(NamedTuple):
    series: int
    x: float
    top: float  # from the chart's top, which is 0, to its bottom, 100
    width: float
    height: float
    title: str


class Chart(NamedTuple):
    totals: dict[str, str]  # by the name of each series
    steps: Sequence[str]
    bars: list[Bar]
    highest: str
    rows: list[list[str]]  # for each step that has a bar: its name, and each series's value


def chart(
    series: Mapping[str, Sequence[float | None]],
    steps: Sequence[str],
    written: Callable[[float], str] = "{:,.0f}".format,
    totals: Sequence[str] = (),
    *,
    stacked: bool = True,
) -> Chart:
    """`totals` are for series whose sum would mean nothing."""
    columns = [[value or 0 for value in column] for column in zip(*series.values(), strict=True)]
    highest, names = max(map(sum if stacked else max, columns), default=0), list(series)
    width, bars = 0.84 if stacked else 0.84 / len(series), []
    for step, column in enumerate(columns):
        for number, value in enumerate(column):
            if value:
                top = 100 - 100 * (sum(column[: number + 1]) if stacked else value) / highest
                x = step + 0.08 + (0 if stacked else number * width)
                title = f"{steps[step]}, {names[number]}: {written(value)}"
                bars.append(Bar(number, x, top, width, 100 * value / highest, title))
    totals = totals or [written(sum(filter(None, each))) for each in series.values()]
    rows = [[steps[n], *map(written, column)] for n, column in enumerate(columns) if any(column)]
    return Chart(dict(zip(names, totals, strict=True)), steps, bars, written(highest), rows)
