"""Status and profiles, laid out for a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from retainer.schemas.predictions import PREDICTIONS
from retainer.schemas.text import printable

if TYPE_CHECKING:
    from collections.abc import Iterable

    from retainer.jobs.status import FeedStatus, Status
    from retainer.schemas.feeds import Feeds
    from retainer.scoring.subscriber import SubscriberView

_BARS = "▁▂▃▄▅▆▇█"
_DAYS_PER_BAR = 5


def print_status(status: Status) -> None:
    rows = {
        "Kafka": status.kafka,
        "Redis": status.redis,
        "Model server": status.serving,
        "Dashboard": status.dashboard,
        "Models": _versions(status),
        "Lag": None if status.lag is None else f"{status.lag:,} events",
        "Sweep": "rescoring" if status.sweeping else None,
    }
    rows |= {f"Feed {name}": _feed(feed) for name, feed in status.feeds.items()}
    for number, worker in enumerate(status.workers, 1):
        rate = f"{worker.events_per_s:,.0f} events/s"
        rows[f"Worker {number}"] = f"{worker.partitions} partitions, {rate}, {worker.http}/metrics"
    for group in dict.fromkeys(key.partition(".")[0] for key in status.counts):
        counts = ((key.partition("."), count) for key, count in status.counts.items())
        named = (f"{n:,} {name.replace('_', ' ')}" for (of, _, name), n in counts if of == group)
        rows[group.replace("_", " ").capitalize()] = ", ".join(named)
    console = _print_rows(rows.items())
    for problem in status.problems:
        console.print(Text(f"! {printable(problem)}", "yellow"), soft_wrap=True)
    if status.healthy:
        console.print("Healthy", style="green")


def print_subscriber(view: SubscriberView, feeds: Feeds) -> None:
    rows: dict[str, str | None] = {"Subscriber": view.subscriber_id, "Score": "none yet"}
    rows["Consent"] = "opted out: do not contact" if view.opted_out else None
    if score := view.score:
        rows["Score"] = f"as of {score.as_of}{'' if score.active else '; closed or long silent'}"
        for name, prediction in PREDICTIONS.items():
            if model := score.of(name):
                rank = f"percentile {model.percentile:.1f}, version {model.version}"
                rows[prediction.title] = f"{model.probability:.1%} ({rank})"
    rows["Alerted"] = ", ".join(f"{rule} on {day}" for rule, day in view.last_alerted.items())
    rows["Attributes"] = ", ".join(f"{k} = {_value(v)}" for k, v in view.attributes.items())
    for number, handset in enumerate(view.handsets):
        label = f"Earlier handset {number}" if number else "Handset"
        rows[label] = f"{handset.brand} {handset.model}, since {handset.first_seen}"
    usage = []
    for feed in feeds:
        if window := view.usage.get(feed.name):
            span = f"{window.first_day} to {window.last_day} (? is unknown)"
            usage.append((feed.name.capitalize(), span))
            usage += [
                (f"  {n}", _sparkline(days, feed.is_level)) for n, days in window.totals.items()
            ]
    _print_rows([*rows.items(), *usage])


def _print_rows(rows: Iterable[tuple[str, str | None]]) -> Console:
    table, console = Table.grid(padding=(0, 2)), Console()
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        if value:
            table.add_row(Text(label, "bold"), Text(printable(value)))
    console.print(table)
    return console


def _versions(status: Status) -> str:
    live = [f"{model} version {version}" for model, version in status.models.items()]
    shadow = [f"{model} version {v} in shadow" for model, v in status.shadow_models.items()]
    return ", ".join(live + shadow) + (" (trained on simulated data)" if status.simulated else "")


def _feed(feed: FeedStatus) -> str:
    if feed.newest_day is None:
        return "no records"
    closed = f"closed through {feed.closed_day}" if feed.closed_day else "no day closed"
    unhealthy = f", {len(feed.unhealthy_days)} days unhealthy" if feed.unhealthy_days else ""
    return f"newest day {feed.newest_day}, {closed}{unhealthy}"


def _value(value: object) -> str:
    return "unknown" if value is None else f"{value:.10g}" if type(value) is float else str(value)


def _sparkline(days: list[float | None], is_level: bool) -> str:
    steps = (days[start : start + _DAYS_PER_BAR] for start in range(0, len(days), _DAYS_PER_BAR))
    known = [[value for value in step if value is not None] for step in steps]
    means = [sum(step) / len(step) if step else None for step in known]
    top = max((mean for mean in means if mean), default=1)
    bars = ("?" if m is None else _BARS[round(m / top * 7)] if m else " " for m in means)
    values = [value for step in known for value in step]
    figure = f"{values[-1]:,.2f} last" if is_level and values else f"{sum(values):,.0f} in all"
    return f"{''.join(bars)}  {figure}"
