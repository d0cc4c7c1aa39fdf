"""Counts laid out as histograms and bars, of a bounded size whatever the counts."""

import bisect
import itertools
import math
from collections import Counter
from dataclasses import dataclass

_MOST_BINS, _MOST_BARS = 20, 12
_AXES = {"s": "seconds", "px": "pixels", "fps": "frames a second", "of 255": "levels of 255"}


@dataclass(frozen=True)
class Bar:
    label: str
    count: int
    percent: float
    """The bar's length, as a percentage of the chart's longest bar."""


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    bars: list[Bar]
    counted: str = "samples"
    """What the length of a bar counts."""
    axis: str = ""
    """What a histogram's labels measure."""


def coarse(value: float) -> float:
    """Rounds to four significant digits, so that a Counter of such values stays small."""
    return float(f"{value:.4g}")


def histogram(
    title: str, values: Counter[float], unit: str, note: str = "", counted: str = "samples"
) -> Chart:
    """Charts a few values one by one, and many in bins labelled with their lower edges."""
    ordered = sorted(values)
    running = list(itertools.accumulate(values[value] for value in ordered))
    median = ordered[bisect.bisect_left(running, values.total() / 2)]
    low, high = ordered[0], ordered[-1]
    typical = f"{median:g} {unit}".strip()
    spread = f"all {typical}" if low == high else f"median {typical}, from {low:g} to {high:g}"
    note = "; ".join(filter(None, [spread, note]))
    axis = _AXES.get(unit, unit) or title
    if len(values) <= 8:
        bars = _bars([(f"{value:g}", values[value]) for value in ordered])
        return Chart(title, note, bars, counted, axis)
    edges = _edges(low, high, median)
    bins = [
        (f"{edge:g}", sum(values[value] for value in ordered if edge <= value < following))
        for edge, following in zip(edges, [*edges[1:], math.inf], strict=True)
    ]
    return Chart(title, note, _bars(bins), counted, f"{axis}, by each bar's lower edge")


def _edges(low: float, high: float, median: float) -> list[float]:
    """Picks round bin edges: evenly spaced, or by powers where a long tail would squash them."""
    rounds = [coarse(digit * 10.0**power) for power in range(-3, 9) for digit in (1, 2, 5)]
    if high > 8 * median > 0 <= low:
        first = max((edge for edge in rounds if edge <= low), default=0)
        return [first, *(edge for edge in rounds if first < edge <= high)]
    step = next(one for one in rounds if (high - low) / one < _MOST_BINS - 1)
    return [round(n * step, 3) for n in range(int(low // step), int(high // step) + 1)]


def ranking(title: str, counts: Counter[str], plural: str, note: str = "") -> Chart:
    """Charts counts from largest to smallest. If there are too many, the middle is left out."""
    ranked = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))
    if len(ranked) > _MOST_BARS:
        half = _MOST_BARS // 2
        shown = f"the {half} largest and {half} smallest of {len(ranked):,} {plural}"
        ranked, note = ranked[:half] + ranked[-half:], "; ".join(filter(None, [shown, note]))
    return Chart(title, note, _bars(ranked))


def _bars(counts: list[tuple[str, int]]) -> list[Bar]:
    most = max(1, *(count for _, count in counts))
    return [Bar(label, count, round(100 * count / most, 1)) for label, count in counts]
