"""The feeds of usage. Messages, files, windows, inputs, reasons and charts all follow from them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

# `totals` add up over a day. So do `sparse` ones, but a line may go weeks between two.
# A `level` holds until the next record.
FeedKind: TypeAlias = Literal["totals", "sparse", "level"]
Unit: TypeAlias = Literal["number", "seconds", "bytes"]

WINDOW_FIELDS = 4  # a day of one window is a 64-bit word; a wider feed has several windows
MAX_FIELDS = 16
MAX_FEEDS = 32
RECORDS = "records."
FEED_GROUP = "feed:"  # and its name: no attribute can be called so

_FLOORS: dict[Unit, float] = {"number": 0.1, "seconds": 10, "bytes": 1e5}


class Field(NamedTuple):
    name: str
    title: str
    unit: Unit = "number"
    floor: float = 0.1  # per day; it keeps the ratio of two tiny averages from looking like news
    group: str | None = None  # in which alerts explain it, if not the feed's

    @classmethod
    def named(cls, name: str, title: str | None = None) -> "Field":
        """An operator's own, whose name ends in its unit."""
        unit = max(_FLOORS, key=name.endswith)  # the first, if none fits
        return cls(name, title or name.replace("_", " "), unit, _FLOORS[unit])


class Measure(NamedTuple):
    """What a reason may speak of: the sum of some fields that have one unit."""

    subject: str
    fields: tuple[str, ...]


@dataclass(frozen=True)
class Feed:
    """Two feeds of one name are the same feed."""

    name: str
    noun: str = field(compare=False)  # "no ... for 12 days"
    fields: tuple[Field, ...] = field(compare=False)  # stored by position: only ever append
    use: tuple[str, ...] = field(compare=False)  # the fields that count as using the line
    kind: FeedKind = field(default="totals", compare=False)
    pattern_group: str | None = field(default=None, compare=False)  # MRPM reads it as a sequence
    measures: dict[str, list[Measure]] = field(default_factory=dict, compare=False)  # by group
    fixed_key: int | None = field(default=None, compare=False)

    @cached_property
    def key(self) -> int:
        """Stands for it in profiles and counters, whatever else is declared."""
        hashed = zlib.crc32(self.name.encode()) & -(MAX_FIELDS // WINDOW_FIELDS)
        return hashed if self.fixed_key is None else self.fixed_key

    @cached_property
    def windows(self) -> dict[int, slice]:
        """The fields that each of its windows holds, by the window's key."""
        starts = range(0, len(self.fields), WINDOW_FIELDS)
        return {self.key + n: slice(at, at + WINDOW_FIELDS) for n, at in enumerate(starts)}

    @cached_property
    def field_names(self) -> tuple[str, ...]:
        return tuple(one.name for one in self.fields)

    @cached_property
    def directed(self) -> tuple[str, ...]:
        """The amounts that have an `out_` and an `in_` field, which a `direction` picks from."""
        names = self.field_names
        stems = (name.removeprefix("out_") for name in names if name.startswith("out_"))
        return tuple(stem for stem in stems if f"in_{stem}" in names and stem not in names)

    @property
    def counter(self) -> str | None:
        """The amount to which a single record adds 1, unless it gives its own."""
        stem = self.field_names[0].partition("_")[2]
        first = stem if stem in self.directed else self.field_names[0]
        is_count = first in self.directed or self.fields[0].unit == "number"
        return first if is_count and not self.is_level else None

    @cached_property
    def counter_places(self) -> tuple[int, ...]:
        names = (self.counter, f"out_{self.counter}", f"in_{self.counter}")
        return tuple(at for at, name in enumerate(self.field_names) if name in names)

    @property
    def records_name(self) -> str:
        """Of the topic, or the files, of its single records."""
        return RECORDS + self.name

    @property
    def is_level(self) -> bool:
        return self.kind == "level"

    @property
    def group(self) -> str:
        return FEED_GROUP + self.name

    def field_named(self, name: str) -> Field:
        return self.fields[self.field_names.index(name)]

    def input_name(self, field_name: str, statistic: str) -> str:
        prefix = "" if self.pattern_group else f"{self.name}."
        return f"{prefix}{field_name}.{statistic}"


Feeds: TypeAlias = Sequence[Feed]

_DATA_MEASURES = [
    Measure("data use", ("up_bytes", "down_bytes")),
    Measure("data sessions", ("sessions",)),
    Measure("time online", ("seconds",)),
]

CALLS = Feed(
    "calls",
    "calls",
    (
        Field("out_calls", "outgoing calls", group="outgoing_calls"),
        Field("out_seconds", "outgoing call time", "seconds", 10, "outgoing_calls"),
        Field("in_calls", "incoming calls", group="incoming_calls"),
        Field("in_seconds", "incoming call time", "seconds", 10, "incoming_calls"),
    ),
    use=("out_calls", "out_seconds", "in_calls", "in_seconds"),
    pattern_group="call_pattern",
    measures={
        "call_pattern": [
            Measure("calls", ("out_calls", "in_calls")),
            Measure("call time", ("out_seconds", "in_seconds")),
        ]
    },
    fixed_key=0,
)
DATA = Feed(
    "data",
    "data use",
    (
        Field("sessions", "data sessions", "number", 0.2, "data_use"),
        Field("seconds", "time online", "seconds", 30, "data_use"),
        Field("up_bytes", "uploaded", "bytes", 1e5, "data_use"),
        Field("down_bytes", "downloaded", "bytes", 1e6, "data_use"),
    ),
    use=("sessions", "seconds", "up_bytes", "down_bytes"),
    pattern_group="data_pattern",
    measures={"data_use": _DATA_MEASURES, "data_pattern": _DATA_MEASURES},
    fixed_key=1,
)
SMS = Feed(
    "sms",
    "messages",
    (Field("out_sms", "messages sent"), Field("in_sms", "messages received")),
    use=("out_sms",),  # a line in a drawer still gets the operator's own messages
)
TOPUPS = Feed(
    "topups",
    "top-ups",
    (Field("topups", "top-ups", floor=0.01), Field("amount", "amount topped up", floor=0.02)),
    use=("topups", "amount"),
    kind="sparse",
)
BALANCE = Feed("balance", "balance", (Field("balance", "balance"),), use=(), kind="level")

SHIPPED_FEEDS = (CALLS, DATA, SMS, TOPUPS, BALANCE)
SEQUENCES = tuple(feed.name for feed in SHIPPED_FEEDS if feed.pattern_group)
