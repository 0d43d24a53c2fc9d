"""How many subscribers were in each risk band, over time."""

from typing import Literal, NamedTuple, TypeAlias

import msgspec

from retainer.insights.database import Database
from retainer.schemas.contract import ModelName

Span: TypeAlias = Literal["hour", "day", "quarter"]


class _Resolution(NamedTuple):
    length_s: int
    step_s: int


_SPANS: dict[Span, _Resolution] = {
    "hour": _Resolution(3600, 10),
    "day": _Resolution(86_400, 300),
    "quarter": _Resolution(90 * 86_400, 6 * 3600),
}


class BandCounts(msgspec.Struct):
    at_s: float
    counts: dict[str, int]


def record_bands(database: Database, model: ModelName, now: BandCounts) -> None:
    for length_s, step_s in _SPANS.values():
        key = (step_s, model)
        database.execute(
            "REPLACE INTO bands VALUES (?, ?, ?, ?, ?)",
            (*key, now.at_s // step_s, now.at_s, msgspec.json.encode(now.counts)),
        )
        # The last count before the span stays: it says where the span starts.
        database.execute(
            "DELETE FROM bands WHERE step_s = ? AND model = ? AND step < "
            "(SELECT max(step) FROM bands WHERE step_s = ? AND model = ? AND step < ?)",
            (*key, *key, (now.at_s - length_s) // step_s),
        )


def read_bands(database: Database, model: ModelName, span: Span, now_s: float) -> list[BandCounts]:
    """Oldest first. Each count holds until the next."""
    length_s, step_s = _SPANS[span]
    rows = database.execute(
        "SELECT max(at_s, ?), counts FROM bands WHERE step_s = ? AND model = ? ORDER BY step",
        (now_s - length_s, step_s, model),
    )
    return [BandCounts(at_s, msgspec.json.decode(counts)) for at_s, counts in dict(rows).items()]
