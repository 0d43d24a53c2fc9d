"""`retainer outcomes`."""

from __future__ import annotations

import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from retainer.cli.app import OPERATE, app
from retainer.cli.inspect import AsJson

if TYPE_CHECKING:
    from retainer.insights.outcomes import Group, RuleOutcome


@app.command(rich_help_panel=OPERATE)
def outcomes(
    since: Annotated[
        datetime.datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="Only alerts raised from then on."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what the alerts achieved: realised precision, and uplift over the holdout."""
    import asyncio

    from retainer.cli._reports import print_json
    from retainer.dashboard.outcomes import read_outcomes
    from retainer.settings.load import load_settings

    first_day = since.date() if since else datetime.date.min
    found = asyncio.run(read_outcomes(load_settings(), first_day))
    if as_json:
        print_json(found)
        return
    typer.echo("\n\n".join(map(_describe, found.rules)) or "No alert was sent or held out.")
    for warning in found.warnings:
        typer.secho(f"! {warning}", fg="yellow")


def _describe(outcome: RuleOutcome) -> str:
    from msgspec.structs import astuple

    from retainer.schemas.predictions import PREDICTIONS
    from retainer.schemas.text import printable

    event = PREDICTIONS[outcome.model].outcome
    lines = {"Sent": _group(outcome.sent, event), "Holdout": _group(outcome.holdout, event)}
    lines["Uplift"] = "unknown until both sent and held-out alerts have been judged"
    if uplift := outcome.uplift:
        value, low, high = (f"{100 * x:+.1f}" for x in astuple(uplift.effect))
        lines["Uplift"] = f"{value} points ({low} to {high}): {uplift.verdict}"
        lines[""] = (
            f"after their first alert, {uplift.sent_rate:.1%} of {uplift.sent_subscribers:,} sent "
            f"and {uplift.holdout_rate:.1%} of {uplift.holdout_subscribers:,} held out {event}"
        )
    elif not outcome.has_holdout:
        lines["Uplift"] = "unknown while nobody is held out (see alerts.holdout_percent)"
    title = f"{printable(outcome.rule)} ({outcome.model}, judged after {outcome.wait_days} days)"
    return "\n".join([typer.style(title, bold=True), *(f"  {k:<9}{v}" for k, v in lines.items())])


def _group(group: Group, event: str) -> str:
    parts = []
    if found := group.precision:
        share = f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%})"
        parts.append(f"{group.came_true:,} of {group.judged:,} {event}: {share}")
    if group.too_young:
        parts.append(f"{group.too_young:,} too young to judge")
    if group.undecided:
        parts.append(f"{group.undecided:,} that the records cannot settle")
    return "; ".join(parts) or "none"
