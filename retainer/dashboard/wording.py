"""Numbers, dates and names, as the pages put them."""

import datetime
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from retainer.schemas.attributes import Attribute
from retainer.schemas.days import to_date, to_day
from retainer.schemas.feeds import Unit

NOTHING = "\N{EN DASH}"
STATUSES = {
    "sent": "Sent",
    "holdout": "Holdout",
    "opted_out": "Opted out",
    "too_little_history": "Too little history",
    "just_replaced": "Just replaced",
    "alert_storm": "Alert storm",
    "contact_cap": "Contact cap",
    "daily_budget": "Daily budget",
}
_BYTES = (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 1))
_SECONDS = (("h", 3600), ("min", 60), ("s", 1))


def whole(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.0f}"


def duration(ms: float | None) -> tuple[str, str]:
    """The figure and its unit."""
    if ms is None:
        return NOTHING, ""
    return (whole(ms), "ms") if ms < 1000 else (rounded(ms / 1000), "s")


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"


def points(share: float) -> str:
    """A difference of shares, in percentage points."""
    return f"{100 * share:+.1f}".replace("-", "\N{MINUS SIGN}")


def rank(percentile: float) -> str:
    top = 100 - percentile
    if top > 50:
        return f"bottom {max(percentile, 1):.0f}%"
    return f"top {top:.0f}%" if top >= 10 else f"top {max(top, 0.1):.1f}%"


def day(date: datetime.date | None) -> str:
    return NOTHING if date is None else f"{date.day} {date:%b %Y}"


def moment(when: datetime.datetime, zone: datetime.tzinfo) -> str:
    local = when.astimezone(zone)
    is_today = local.date() == datetime.datetime.now(zone).date()
    return f"{local:%H:%M:%S}" if is_today else f"{day(local)}, {local:%H:%M}"


def amount(value: float, of: Unit) -> str:
    """A usage total, in the unit that suits it."""
    units = {"bytes": _BYTES, "seconds": _SECONDS, "number": ()}[of]
    if not units:
        return rounded(value)
    unit, size = next((pair for pair in units if value >= pair[1]), units[-1])
    return f"{rounded(value / size)} {unit}"


def label(name: str) -> str:
    """Of an attribute or a model input."""
    text = name.replace("_", " ").replace(".", " · ")
    return text[:1].upper() + text[1:]


def attribute(value: bool | float | str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else f"{value:,.10g}"


def imputed(value: float, declared: Attribute | None, as_of: datetime.date) -> str:
    """Models see a date as the days until it, and a flag as 0 or 1."""
    if declared and declared.type == "date" and abs(value) < 36_500:
        return to_date(to_day(as_of) + round(value)).isoformat()
    return attribute(value >= 0.5) if declared and declared.type == "flag" else rounded(value)


def link(subscriber_id: str) -> str:
    return f"/subscriber?{urlencode({'id': subscriber_id})}"


def schema_type(schema: dict[str, Any]) -> str:
    """A JSON Schema's type, in a line."""
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "enum" in schema:
        return " | ".join(f'"{choice}"' for choice in schema["enum"])
    if "anyOf" in schema:
        return " | ".join(map(schema_type, schema["anyOf"]))
    if items := schema.get("items"):
        return f"list of {schema_type(items)}"
    if values := schema.get("additionalProperties"):
        return f"map of {schema_type(values)}"
    return str(schema.get("format", schema.get("type", "any")))


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (
        whole, rounded, percent, points, rank, day, moment, label, attribute, imputed, link,
        schema_type,
    )
}  # fmt: skip
