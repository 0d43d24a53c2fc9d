"""Model versions, shadow comparisons and backtests, laid out for a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
import typer

from retainer.schemas.predictions import PREDICTIONS
from retainer.schemas.text import printable

if TYPE_CHECKING:
    from retainer.insights.shadow import ShadowComparison
    from retainer.serving.catalogue import VersionEntry
    from retainer.training.backtest.results import Backtest

_METRICS = {
    "AUC": ("auc", ".3f"),
    "LightGBM AUC": ("lightgbm_auc", ".3f"),
    "Avg precision": ("average_precision", ".3f"),
    "Lift top 2%": ("lift_top_2", ".1f"),
}


def print_json(value: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(value)))


def print_versions(entries: list[VersionEntry]) -> None:
    rows = [
        [
            f"{entry.model} {entry.version}{'*' * entry.simulated}",
            ", ".join(entry.labels),
            entry.preset or "-",
            _shown(entry.trained_through, ""),
            *(_shown(entry.metrics.get(name), style) for name, style in _METRICS.values()),
        ]
        for entry in entries
    ]
    _print_table(["Version", "Label", "Preset", "Data through", *_METRICS], rows, texts=4)
    if any(entry.simulated for entry in entries):
        typer.echo("* Trained and validated on simulated subscribers.")
    for entry in entries:
        if entry.problem:
            typer.echo(printable(f"! {entry.model} {entry.version} is unusable: {entry.problem}."))


def print_comparison(found: ShadowComparison) -> None:
    typer.echo(
        f"{found.model}: version {found.shadow_version} in shadow against live version "
        f"{found.live_version}, on {found.subscribers:,} active lines\n"
        f"  Rank correlation   {_shown(found.rank_correlation, '.3f')}\n"
        f"  Mean probability   {found.live_mean:.2%} live, {found.shadow_mean:.2%} in shadow "
        f"({found.mean_shift * 100:+.2f} points)\n"
        f"  {f'Same top {found.top_percent:g}%':<19}{_shown(found.top_overlap, '.0%')}"
    )


def print_backtest(found: Backtest) -> None:
    who = f"{found.subscribers:,} {'simulated ' * found.simulated}subscribers"
    typer.echo(f"{found.first_day} to {found.last_day}, {who}. * is the rule as it is set.")
    for rule in found.rules:
        event = PREDICTIONS[rule.model].outcome
        typer.echo(
            f"\n{rule.rule}: {rule.model} version {rule.version}; "
            f"{rule.events:,} of the {found.replayed:,} replayed {event}"
        )
        header = [rule.varied, "Alerts a day", "Precision", "Too late", "Recall", "Days of warning"]
        rows = [
            [
                f"{row.threshold:g}{' *' * row.configured}",
                f"{row.alerts_per_day:,.1f}",
                *(_shown(share, ".1%") for share in (row.precision, row.too_late, row.recall)),
                _shown(row.median_warning_days, "g"),
            ]
            for row in rule.thresholds
        ]
        _print_table(header, rows, texts=1)
        [configured] = (row for row in rule.thresholds if row.configured)
        if withheld := configured.withheld_per_day:
            counts = ", ".join(f"{count:,.2f} {why}" for why, count in withheld.items())
            typer.echo(f"Withheld a day, as it is set: {counts}")
    typer.echo("".join(f"\nNote: {note}" for note in found.notes))


def _shown(value: object, style: str) -> str:
    return "-" if value is None else format(value, style)


def _print_table(header: list[str], rows: list[list[str]], texts: int) -> None:
    """The first `texts` columns go left and the others right. No cell is ever cut short."""
    lines = [[printable(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (
            cell.ljust(width) if at < texts else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        typer.secho("  ".join(cells), bold=number == 0)
