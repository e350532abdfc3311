"""Two kinds of plot as inline SVG. The product is drawn in the accent colour."""

import math
from collections.abc import Mapping
from html import escape
from typing import NamedTuple

from shortlist.evaluation.metrics import Estimate
from shortlist.evaluation.results import PRODUCT

WIDTH, HEIGHT, ROW = 760, 460, 22
LETTER, LINE = 6.6, 13  # the size of a label's characters


class Axis(NamedTuple):
    title: str
    ticks: list[float]
    log: bool = False

    def at(self, value: float, start: float, end: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        share = math.log(value / low, high / low) if self.log else (value - low) / (high - low)
        return round(start + share * (end - start), 1)


def linear(title: str, most: float) -> Axis:
    """From 0 in at most six round steps."""
    most = max(most, 1e-3)
    unit = 10.0 ** math.floor(math.log10(most / 6))
    step = next(unit * times for times in (1, 2, 5, 10) if 6 * unit * times >= most)
    return Axis(title, [step * tick for tick in range(math.ceil(most / step) + 1)])


def logarithmic(title: str, most: float) -> Axis:
    return Axis(title, [10.0**power for power in range(-2, math.ceil(math.log10(max(most, 1))) + 1)], log=True)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, style: str) -> str:
    return f'<line class="{style}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'


def group(model: str, tip: str, parts: list[str]) -> str:
    style = "ours" if model in PRODUCT else "rival"
    return f'<g class="{style}"><title>{escape(f"{model}: {tip}")}</title>{"".join(parts)}</g>'


def picture(axis: Axis, left: float, right: float, bottom: float, parts: list[str], label: str) -> str:
    """The parts over the horizontal axis and its grid."""
    grid = []
    for tick in axis.ticks:
        x = axis.at(tick, left, right)
        grid += [line(x, 8, x, bottom, "grid"), text(x, bottom + 16, f"{tick:g}", "middle")]
    grid.append(text((left + right) / 2, bottom + 36, axis.title, "middle"))
    drawing = "".join(grid + parts)
    return f'<svg viewBox="0 0 {WIDTH} {bottom + 44}" role="img" aria-label="{escape(label)}">{drawing}</svg>'


def bars(title: str, estimates: Mapping[str, Estimate]) -> str:
    """A bar for each model, with its interval."""
    axis = linear(title, max(mean + margin for mean, margin in estimates.values()))
    left, right, parts = 110, WIDTH - 70, []
    for row, (model, (mean, margin)) in enumerate(estimates.items()):
        y, (low, x, high) = 20 + ROW * row, (axis.at(mean + side * margin, left, right) for side in (-1, 0, 1))
        bar = f'<rect x="{left}" y="{y - 7}" width="{x - left:.1f}" height="14"/>'
        labels = [text(left - 8, y + 4, model, "end"), text(high + 6, y + 4, f"{mean:.4f}")]
        parts.append(group(model, f"{mean:.4f} ± {margin:.4f}", [bar, line(low, y, high, y, "interval"), *labels]))
    return picture(axis, left, right, 12 + ROW * len(estimates), parts, f"{title} by model")


def free_spot(x: float, y: float, width: float, taken: list[tuple[float, float, float]]) -> tuple[float, float]:
    """The left end of a label near this point, clear of the `taken` boxes: (left, middle, width)."""
    for shift in sorted(range(-120, 121, 4), key=abs):
        for left in (x + 8 + abs(shift) / 2, x - 8 - abs(shift) / 2 - width):
            inside = left > 60 and left + width < WIDTH and 8 < y + shift < HEIGHT - 8
            if inside and all(abs(y + shift - b) >= LINE or left >= a + w or a >= left + width for a, b, w in taken):
                return round(left, 1), y + shift
    return x + 8, y


def scatter(across: Axis, up: Axis, points: Mapping[str, tuple[float, float]]) -> str:
    left, right, parts = 60, WIDTH - 90, []
    for tick in up.ticks:
        y = up.at(tick, HEIGHT, 8)
        parts += [line(left, y, right, y, "grid"), text(left - 6, y + 4, f"{tick:g}", "end")]
    parts.append(f'<g transform="rotate(-90)">{text(-HEIGHT / 2, 12, up.title, "middle")}</g>')
    spots = {model: (across.at(x, left, right), up.at(y, HEIGHT, 8)) for model, (x, y) in points.items()}
    taken = [(x - 5, y, 10.0) for x, y in spots.values()]
    for model, (x, y) in spots.items():
        width = LETTER * len(model)
        start, middle = free_spot(x, y, width, taken)
        taken.append((start, middle, width))
        leader = line(x, y, start - 2 if start > x else start + width + 2, middle, "leader")
        mark = [leader, f'<circle cx="{x}" cy="{y}" r="4"/>', text(start, middle + 4, model)]
        parts.append(group(model, "{:.4g}, {:.4g}".format(*points[model]), mark))
    return picture(across, left, right, HEIGHT, parts, f"{up.title} against {across.title}")
