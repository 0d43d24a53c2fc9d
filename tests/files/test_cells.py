"""Dates, numbers and decoded objects, read a cell at a time as messages are."""

import random
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from retainer.files.batch import Batch
from retainer.files.dates import MONTHLY_TOTALS, Dates
from retainer.files.numbers import Numbers, clock_to_seconds
from retainer.files.objects import MAX_KEYS, batch_of_objects
from retainer.schemas.errors import RetainerError
from retainer.schemas.ids import ROUNDED, BadIdError, canonical_id
from retainer.settings.dialect import FileDialect

WINNIPEG = ZoneInfo("America/Winnipeg")
EVENING = datetime(2025, 2, 14, 3, 4, 5, tzinfo=UTC)  # of the 13th, there
EVENING_MS, DAY = int(EVENING.timestamp()) * 1000, date(2025, 2, 13)


def batch_of(cells):
    return Batch(["x"], cells.to_frame(), pl.Series(range(1, len(cells) + 1), dtype=pl.UInt64))


def reader(*, whole_days=False, infer=False, **dialect):
    dialect = FileDialect(**dialect)
    return Dates("f", dialect, WINNIPEG, months=False, whole_days=whole_days, infer=infer)


def moments(cells, **options):
    cells, dates = pl.Series(cells), reader(**options)
    (days,) = dates.parse([cells], batch_of(cells))
    instants = dates.instants_ms(cells, days)
    assert (days.dtype, instants.dtype) == (pl.Date, pl.Int64)
    return list(zip(days, instants, strict=True))


EVENINGS = [
    "2025-02-14T03:04:05Z",
    "2025-02-13 21:04:05",
    "2025-02-14T08:34:05.000+05:30",
    "2025-02-14T04:04:05+01:00[Europe/Paris]",
    "2025-02-14T03:04:05Z[UTC]",
    "2025-02-14 04:04:05 +0100 CET",
    "2025-02-14 12:04:05 Asia/Tokyo",
    "2025-02-13 22:04:05 Etc/GMT+5",
    "2025-02-13 00:00:00 21:04:05",
    "2025-02-13 21:04:05 -6:00",
    "2025-02-14 05:04:05 UTC+02:00",
    "Fri Feb 14 2025 04:04:05 GMT+0100 (Central European Standard Time)",
    "Fri, 14 Feb 2025 03:04:05 GMT",
    "Feb 14 2025 05:04:05 EET",
    "Thu Feb 13 21:04:05 CST 2025",
    "Thu Feb 13 22:04:05 CDT 2025",
    "Thu Feb 13 21:04:05 2025",
    "*03:04:05.000 UTC Fri Feb 14 2025",
    "21:04:05 Feb 13 2025",
    "13-FEB-25 09.04.05.000000 PM",
    "14-FEB-25 04.04.05.000000 AM EUROPE/ROME",
    "2025-02-13-21.04.05.000000",
    "Feb 13 2025  9:04:05:000PM",
    "13FEB2025:21:04:05",
    "13/Feb/2025:21:04:05 -0600",
    "2025年2月13日 21:04:05",
    "20250213210405",
    "20250213210405000",
    "20250214030405+0000",
    "20250214T030405Z",
    *(str(EVENING_MS * 10**power // 1000) for power in (0, 3, 6, 9)),
    f"{EVENING_MS / 1000}",
    f"{EVENING_MS:.12e}",
    str(45701 + (21 * 3600 + 4 * 60 + 5) / 86400),
]
OTHERS = {
    "2025-02-13": (DAY, None),
    "20250213": (DAY, None),
    "00010101": (date.min, None),
    "20132": (DAY, None),
    "45701": (DAY, None),
    "13/02/2025": (DAY, None),
    "02/13/2025": (DAY, None),
    "03.02.2025": (date(2025, 2, 3), None),
    "202502132104": (DAY, EVENING_MS - 5000),
    "2025-02-13 00:00:00": (DAY, 1739426400000),
    "2025-03-09 02:30:00": (date(2025, 3, 9), 1741509000000),  # the clocks skipped it
    "631195200": (date(1990, 1, 1), 631195200000),
    "-315576000000": (date(1960, 1, 1), -315576000000),
    **dict.fromkeys(
        ("03/04/2025", "2025-02", "2025-02-30", "2025-02-13 21:04:05 IST", "7", "1e400", "nan"),
        (None, None),
    ),
    "2025-02-13 25:00:00": (None, None),
    None: (None, None),
}


def test_a_cell_means_the_same_alone_and_among_any_others():
    expected = dict.fromkeys(EVENINGS, (DAY, EVENING_MS)) | OTHERS
    assert {cell: moments([cell])[0] for cell in expected} == expected
    rng = random.Random(1)
    for size in (2, 2, 3, 3, 5, 10, len(expected)):
        cells = rng.sample(list(expected), size)
        assert moments(cells) == [expected[cell] for cell in cells]


def test_an_instant_is_the_same_as_text_number_or_typed_value():
    rng = random.Random(2)
    micros = [rng.randrange(10**15, 2 * 10**15) for _ in range(300)]
    times = [datetime.fromtimestamp(0, UTC) + timedelta(microseconds=us) for us in micros]
    expected = [
        (t.astimezone(WINNIPEG).date(), us // 1000) for t, us in zip(times, micros, strict=True)
    ]
    for cells in (
        times,
        pl.Series(times).dt.cast_time_unit("ns").dt.convert_time_zone("Asia/Kathmandu"),
        micros,
        [us // 1000 for us in micros],
        [us * 1000 + 999 for us in micros],
        [us / 1e6 for us in micros],
        [t.astimezone(timezone(timedelta(minutes=-210))).isoformat() for t in times],
        [t.strftime("%a %b %d %H:%M:%S.%f UTC %Y") for t in times],
    ):
        assert moments(cells) == expected


@pytest.mark.parametrize(
    ("cell", "dialect", "expected"),
    [
        ("2025-02-14 03:04:05", {"time_zone": "UTC"}, (DAY, EVENING_MS)),
        (EVENING.replace(tzinfo=None), {"time_zone": "UTC"}, (DAY, EVENING_MS)),
        ("2025-02-13", {"time_zone": "Asia/Tokyo"}, (DAY, None)),
        ("2025-02-14 08:34:05 IST", {"time_zone": "Asia/Kolkata"}, (DAY, EVENING_MS)),
        ("25|045|030405Z", {"date_format": "%y|%j|%H%M%SZ"}, (DAY, EVENING_MS)),
        ("25|045|040405 CET", {"date_format": "%y|%j|%H%M%S %Z"}, (DAY, EVENING_MS)),
        ("25|045|040405+0100", {"date_format": "%y|%j|%H%M%S%z"}, (DAY, EVENING_MS)),
        ("25|044", {"date_format": "%y|%j", "time_zone": "UTC"}, (DAY, None)),
        (2025021321, {"date_format": "%Y%m%d%H"}, (DAY, EVENING_MS - 245_000)),
        (-1, {"date_unit": "days"}, (date(1969, 12, 31), None)),
        (25569, {"date_unit": "spreadsheet"}, (date(1970, 1, 1), None)),
        (43_200, {"date_unit": "seconds"}, (date(1970, 1, 1), 43_200_000)),
        (2**62, {"date_unit": "seconds"}, (None, None)),
        ("03/02/2025", {"day_first": True}, (date(2025, 2, 3), None)),
    ],
)
def test_settings_say_what_a_date_means(cell, dialect, expected):
    assert moments([cell, None], **dialect) == [expected, (None, None)]


def test_a_day_total_at_midnight_utc_is_of_that_date():
    midnight = datetime(2025, 2, 13, tzinfo=UTC)
    for cell in (midnight, midnight.isoformat(), int(midnight.timestamp()) * 1000):
        assert moments([cell], whole_days=True)[0][0] == DAY
        assert moments([cell])[0][0] == date(2025, 2, 12)
    local = midnight.astimezone(WINNIPEG)
    for cell in (local, local.isoformat()):
        assert moments([cell], whole_days=True)[0][0] == date(2025, 2, 12)


@pytest.mark.parametrize("months", [[202501, 202502], ["2025-01"], ["Jan 2025", None]])
def test_monthly_totals_are_named(months):
    with pytest.raises(RetainerError, match="monthly totals"):
        moments(months, whole_days=True, infer=True)
    assert moments(months, whole_days=True)[0] == (None, None)


@pytest.mark.parametrize(
    ("cell", "hint"),
    [
        ("03/04/2025", "day_first"),
        ("2025-02-13 10:00 IST", "time_zone"),
        ("25|044", "date_format"),
        ("365", "date_unit"),
        ("2025-02", MONTHLY_TOTALS),
    ],
)
def test_advice_names_the_setting(cell, hint):
    assert hint in reader(whole_days=True).advice(pl.Series([cell]))


def numbers(cells, decimal=None):
    cells = clock_to_seconds(pl.Series(cells))
    return Numbers("f", decimal, infer=False).parse([cells], batch_of(cells))[0].to_list()


def test_a_number_is_read_by_its_own_mark():
    cells = ["1.234", "1,234", "1,5", "1,234.5", "1.234,5", "1.234.567", "$1.234", "x", None]
    assert numbers(cells) == [1.234, None, 1.5, 1234.5, 1234.5, 1234567, 1.234, None, None]
    assert numbers(cells[:3], ",") == [1234, 1.234, 1.5]
    assert numbers(cells[:3], ".") == [1.234, 1234, None]


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_durations(decimal):
    cells = ["0:01:02.125", "00:00:07,5000000", "1 days 00:00:01", "+00 00:01:00.000", "PT1M2.5S"]
    assert numbers([*cells, "9", "P", "1:30"], decimal) == [
        62.125,
        7.5,
        86401,
        60,
        62.5,
        9,
        None,
        None,
    ]
    assert numbers([time(0, 1, 2, 500_000)]) == numbers([timedelta(seconds=62.5)]) == [62.5]


def texts(*values, decimal="."):
    batch = batch_of_objects([{"x": value} for value in values], range(len(values)), decimal)
    return batch.cells.to_series().to_list()


def test_decoded_values_become_text_that_reads_back():
    local = EVENING.astimezone(WINNIPEG).replace(tzinfo=None)
    assert moments(texts(EVENING, local, DAY)) == [(DAY, EVENING_MS)] * 2 + [(DAY, None)]
    amounts = (Decimal("1.250"), 1.25, timedelta(seconds=1.25), time(0, 0, 1, 250_000))
    for mark in ".,":
        assert numbers(texts(*amounts, 2e15, decimal=mark), mark) == [1.25] * 4 + [2e15]
    name = uuid.UUID(int=5)
    assert texts(name, "é".encode(), b"\x80\x12", True, float("nan"), 10**30, [1, "a.0"]) == (
        [str(name), "é", "0x8012", "true", None, str(10**30), '[1,"a.0"]']
    )
    assert texts(4915112345678.0, Decimal("4915112345670.00")) == ["4915112345678", "4915112345670"]
    with pytest.raises(BadIdError, match=ROUNDED):
        canonical_id(texts(8944501234567890.0)[0])


def test_an_odd_object_costs_only_itself():
    deep, listed = {}, []
    for _ in range(5000):
        deep, listed = {"a": deep}, [listed]
    wide = [{f"{side}{n}": 1 for n in range(MAX_KEYS - 1)} for side in "ab"]
    odd = [deep, {"x": listed}, {"x": "\ud800"}, {"\ud800": 1}, {"x": 10**5000}, wide[0] | wide[1]]
    batch = batch_of_objects([{"p": {"q": 1}}, *odd, *wide, {"p": {"q": 2}}], range(10))
    assert [row.line for row in batch.broken] == [1, 2, 3, 4, 5, 6, 8]
    assert all(row.row.encode() is not None and row.reason for row in batch.broken)
    assert (batch.names[0], batch.cells[:, 0].to_list()) == ("p.q", ["1", None, "2"])
    assert batch.lines.to_list() == [0, 7, 9]


def test_empty_objects_are_rows():
    batch = batch_of_objects([{}, {"a": {}}], [1, 2])
    assert len(batch.cells) == len(batch.lines) == 2
