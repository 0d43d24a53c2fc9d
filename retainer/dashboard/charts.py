"""The geometry of the charts. Templates draw it as SVG, in a box that stretches to fit."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from retainer.dashboard import wording
from retainer.insights.band_history import BandCounts
from retainer.insights.drift import Bin
from retainer.insights.scoreboard import BANDS
from retainer.schemas.feeds import Field
from retainer.scoring.subscriber import Window

WIDTH, HEIGHT = 1000, 100
_LEAST_SPAN_S = 5
_RECENT_DAYS = 30


@dataclass
class Chart:
    shapes: dict[str, str]  # paths, by CSS class
    tips: list[tuple[float, str]]  # what to say from each x onwards
    y_labels: list[str]  # from the top down, evenly spaced
    x_labels: list[str]


def sparkline(values: Sequence[float], slots: int) -> str:
    """An area that grows from the right."""
    top, step = max(values, default=0) or 1, WIDTH / min(max(len(values) - 1, 24), slots)
    xs = [WIDTH - step * back for back in reversed(range(len(values)))]
    return _area(list(zip(xs, (value / top for value in values), strict=True)))


def bands(history: list[BandCounts], zone: datetime.tzinfo) -> Chart:
    """Stacked from the highest risk up. The lowest band is left out: it would dwarf the rest."""
    shown = list(BANDS)[:-1]
    end = history[-1].at_s
    start = min(history[0].at_s, end - _LEAST_SPAN_S)
    xs = [WIDTH * (sample.at_s - start) / (end - start) for sample in history]
    stacks = [list(accumulate(sample.counts[band] for band in shown)) for sample in history]
    top = _round_up(max(stack[-1] for stack in stacks))
    shapes = {}
    for level, band in reversed(list(enumerate(shown))):
        heights = [stack[level] / top for stack in stacks]
        steps = zip(pairwise([*xs, WIDTH]), heights, strict=True)
        shapes[band] = _area([(x, height) for edges, height in steps for x in edges])

    def clock(at_s: float) -> str:
        when = datetime.datetime.fromtimestamp(at_s, zone)
        if end - start > 86_400:
            return f"{when.day} {when:%b %H:%M}"
        return f"{when:%H:%M}" if end - start > 600 else f"{when:%H:%M:%S}"

    tips = [
        (x, "\n".join([clock(at.at_s), *(f"{b.title()}: {at.counts[b]:,}" for b in BANDS)]))
        for x, at in zip(xs, history, strict=True)
    ]
    y_labels = [wording.whole(top * share) for share in (1, 0.5, 0)]
    return Chart(shapes, tips, y_labels, [clock(start), clock((start + end) / 2), "now"])


def usage(window: Window, field: Field) -> Chart:
    """A bar a day. Unknown days are shaded, so that they cannot pass for days without use.

    Heights are square roots: on a linear scale, one heavy day would flatten all the others.
    """
    values = window.totals[field.name]
    top = 4 * math.ceil(max(filter(None, values), default=0) / 4)  # a quarter of it is labelled
    step = WIDTH / len(values)
    days = [window.first_day + datetime.timedelta(offset) for offset in range(len(values))]
    shapes = {"unknown": "", "earlier": "", "recent": ""}
    for offset, value in enumerate(values):
        if value is None:
            shapes["unknown"] += _bar(offset * step, step, 1)
        elif value:
            kind = "recent" if offset >= len(values) - _RECENT_DAYS else "earlier"
            shapes[kind] += _bar(offset * step, step, math.sqrt(value / top))
    said = ("unknown" if value is None else wording.amount(value, field.unit) for value in values)
    tips = [(i * step, f"{wording.day(days[i])}\n{text}") for i, text in enumerate(said)]
    x_labels = [f"{day.day} {day:%b}" for day in (days[0], days[len(days) // 2], days[-1])]
    y_labels = [wording.amount(top * share, field.unit) if top else "" for share in (1, 0.25)]
    return Chart(shapes, tips, [*y_labels, "0"], x_labels)


def shares(bins: list[Bin]) -> Chart:
    """Two bars a bin: in training, and now."""
    top, step = max(max(one.trained, one.now) for one in bins), WIDTH / len(bins)
    shapes, tips = {"trained": "", "high": ""}, []
    for place, one in enumerate(bins):
        x, width = place * step, 0.4 * step
        shapes["trained"] += _bar(x, width, one.trained / top)
        shapes["high"] += _bar(x + width, width, one.now / top)
        tips.append((x, f"{one.label}\nIn training: {one.trained:.1%}\nNow: {one.now:.1%}"))
    return Chart(shapes, tips, [], [])


def _area(outline: list[tuple[float, float]]) -> str:
    """Under points whose heights run from 0 to 1."""
    if not outline:
        return ""
    points = "".join(f"L{x:.1f} {HEIGHT * (1 - height):.1f}" for x, height in outline)
    return f"M{outline[0][0]:.1f} {HEIGHT}{points}V{HEIGHT}Z"


def _bar(x: float, width: float, height: float) -> str:
    return f"M{x:.2f} {HEIGHT}v{-HEIGHT * height:.1f}h{width:.2f}V{HEIGHT}Z"


def _round_up(value: int) -> int:
    """To a round number whose half is one too."""
    unit = 10 ** int(math.log10(max(value, 10))) // 10
    return int(
        next(m * unit for m in (10, 12, 16, 20, 24, 30, 40, 50, 60, 80, 100) if m * unit >= value)
    )
