"""The training report: one HTML file that needs no other."""

import base64
from collections import Counter
from pathlib import Path

import jinja2

from retainer.features.snapshot import calendar_on
from retainer.files.history import History
from retainer.files.report import report_lines
from retainer.schemas.contract import ModelName
from retainer.schemas.days import to_date
from retainer.schemas.feeds import SEQUENCES
from retainer.schemas.predictions import PREDICTIONS
from retainer.settings.training import ChurnLabel
from retainer.training.charts import charts
from retainer.training.examples import Sample
from retainer.training.findings import Findings
from retainer.training.splits import usage_span

_SHOWN_DAYS = 10


def dropped_examples(*samples: Sample) -> list[str]:
    undecided, labelled = sum(s.undecided for s in samples), sum(s.labelled for s in samples)
    if not undecided:
        return []
    model = samples[0].offered.model
    return [
        f"{model}: left out {undecided:,} of {labelled:,} examples ({undecided / labelled:.1%}) "
        f"for lack of {PREDICTIONS[model].decidable}."
    ]


def history_notes(history: History) -> list[str]:
    """What the files held, and what they lacked."""
    first_day, last_day = usage_span(history.filled)
    span = f"with usage from {to_date(first_day)} to {to_date(last_day)}"
    notes = [f"{history.subscriber_count:,} subscribers, {span}.", *report_lines(history.report)]
    notes += [f"There is no {name} feed." for name in SEQUENCES if not history.rows_by_day(name)]
    calendar = calendar_on(history.counts, last_day)
    for feed in history.feeds:
        name, days = feed.name, calendar[feed]
        if days.days_late(last_day):
            notes.append(f"The {name} feed ends early, so its last days count as unknown.")
        if days.unhealthy:
            latest = ", ".join(str(to_date(day)) for day in days.unhealthy[-_SHOWN_DAYS:])
            notes.append(
                f"On {len(days.unhealthy)} of its last days the {name} feed is well short of its "
                f"usual records, so absent ones count as unknown. The latest: {latest}."
            )
        for field, count in Counter(field for _, field in days.broken).items():
            notes.append(
                f"On {count} of its last days, {feed.field_names[field]} in the {name} feed is "
                "missing, zero or in another unit, and counts as unknown."
            )
    if ignored := history.ignored_by_training():
        notes.append(
            f"Undated values of {', '.join(ignored)} were not used: they are today's, and would "
            "show the model the future. Date the rows, or declare an attribute unchanging."
        )
    return notes


def write_report(
    path: Path,
    findings: dict[ModelName, Findings],
    versions: dict[ModelName, int],
    notes: list[str],
    label: ChurnLabel,
    seed: int,
) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters |= {
        "date": to_date,
        "count": "{:,}".format,
        "percent": "{:.1%}".format,
        "base64": lambda raw: base64.b64encode(raw).decode(),
    }
    page = pages.get_template("report.html").render(
        models=findings,
        versions=versions,
        predictions=PREDICTIONS,
        charts=charts,
        notes=notes,
        label=label,
        seed=seed,
    )
    path.write_text(page, encoding="utf-8")
