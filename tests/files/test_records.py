"""Single records count exactly once, by whichever way and however often they come."""

import datetime
import random
from collections import Counter
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest

from retainer.features.snapshot import profiles_on
from retainer.features.usage import daily_totals
from retainer.files.history import open_history
from retainer.history.simulator import simulate
from retainer.jobs import send
from retainer.kafka.decoder import Decoder
from retainer.profiles import count_records
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes, Erased
from retainer.profiles.merge import merge
from retainer.profiles.record_expiry import expire_records
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from retainer.schemas.feeds import CALLS, DATA
from retainer.settings.load import parse_settings
from tests.builders import NOW_MS, TODAY, closed_through, record

ZONE = "Australia/Sydney"  # its clocks change two days after TODAY
SETTINGS = parse_settings(
    {"time_zone": ZONE, "files": {"calls": {"rows": "events"}, "data": {"rows": "sessions"}}}
)
DECODER = Decoder(SETTINGS)


def at(ago, seconds=36_000):
    midnight = datetime.datetime.combine(to_date(TODAY - ago), datetime.time(), ZoneInfo(ZONE))
    return (midnight + datetime.timedelta(seconds=seconds)).replace(tzinfo=None).isoformat()


def call(ago, second=36_000, seconds=60, who="a", **more):
    return {
        "subscriber_id": who,
        "date": at(ago, second),
        "direction": "out",
        "seconds": seconds,
    } | more


def reading(ago, second, seconds, down_bytes, session="s", who="a"):
    keys = {"subscriber_id": who, "date": at(ago, second), "record_id": session}
    return keys | {"seconds": seconds, "down_bytes": down_bytes}


class Store:
    """Profiles as a worker keeps them, fed in each of the three ways."""

    def __init__(self, folder, closed=None):
        self.folder, self.stored, self.offset, self.tally = folder, {}, 0, Counter()
        self.calendar = EMPTY_CALENDAR if closed is None else closed_through(closed)

    def apply(self, changes):
        profiles = self.profiles(changes.ids)
        self.tally += merge(profiles, changes, self.calendar).tally(np.ones(len(profiles), bool))
        expire_records(profiles, self.calendar, SETTINGS.records.late_days)
        self.stored |= zip(profiles.ids, profiles.to_bytes(), strict=True)

    def profiles(self, ids=("a",)):
        return Profiles.from_bytes(list(ids), [self.stored.get(name) for name in ids])

    def file(self, feed, rows, name=None):
        self.offset += 1
        path = self.folder / f"{feed.name}-{name or self.offset}.jsonl"
        path.write_bytes(msgspec.json.Encoder().encode_lines(rows))
        return open_history([path], SETTINGS)

    def backfill(self, feed, rows):
        with self.file(feed, rows) as history:
            self.apply(*history.chunks(records_through=TODAY))

    def send(self, feed, rows, name=None):
        with self.file(feed, rows, name) as history:
            for source, frame in send.in_order(history):
                self._decode(
                    source, [value for _, value in send.to_messages(frame, source, SETTINGS)]
                )

    def produce(self, feed, rows):
        self._decode(feed.records_name, [row | {"cumulative": feed == DATA} for row in rows])

    def _decode(self, source, values):
        topic, first = SETTINGS.kafka.topic(source), self.offset
        self.offset += len(values)
        decoded = DECODER.decode(
            [[record(topic, v, n) for n, v in enumerate(values, first)]], NOW_MS
        )
        assert decoded.dead_letters == []
        self.apply(decoded.changes)

    def last_days(self, feed, field, count=1):
        totals = daily_totals(self.profiles(), closed_through(TODAY))[feed]
        return totals[0, -count:, feed.field_names.index(field)].tolist()


def calls_of(chance):
    return [
        call(chance.randrange(7), second, chance.randrange(4000) / 8, chance.choice("abc"))
        | {"direction": chance.choice(["in", "out"])}
        | ({"record_id": second} if chance.random() < 0.3 else {})
        for second in chance.sample(range(86_400), 150)
    ]


def sessions_of(chance):
    rows = []
    for session in range(12):
        who, start, lasted, size = chance.choice("abc"), chance.randrange(86_400), 0, 0
        for _ in range(chance.randint(1, 6)):
            lasted, size = lasted + chance.randrange(1, 80_000), size + chance.randrange(10**9)
            rows.append(reading(7, start + lasted, lasted, size, session, who))
    return rows


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("feed", "draw"), [(CALLS, calls_of), (DATA, sessions_of)])
def test_any_split_gives_what_training_reads(tmp_path, feed, draw, seed):
    chance, store = random.Random(seed), Store(tmp_path, closed=TODAY - 1)
    rows = draw(chance)
    with store.file(feed, rows) as history:
        [changes] = history.chunks()
        expected = profiles_on(changes, TODAY)
    deliveries = [[] for _ in range(7)]
    for row in rows:
        for delivery in chance.sample(deliveries, chance.choice([1, 1, 2, 3])):
            delivery.append(row)
    for delivery in filter(None, deliveries):
        chance.choice([store.backfill, store.send, store.produce])(feed, delivery)
    found = store.profiles(expected.ids)
    np.testing.assert_array_equal(
        *(daily_totals(p, closed_through(TODAY))[feed] for p in (found, expected))
    )
    assert not store.tally[f"{feed.name}.records_too_late"]


def test_equal_rows_of_one_file_are_two_calls_and_of_two_files_one(tmp_path, read):
    store, twice = Store(tmp_path), [call(0), call(0)]
    store.send(CALLS, twice), store.send(CALLS, twice[:1]), store.backfill(CALLS, twice)
    assert store.last_days(CALLS, "out_calls") == [2]
    head, row = "subscriber_id,date,seconds\n", "1,2026-03-04 10:00:00,60\n"
    rows, report = read(
        {"calls/a.csv": head + 2 * row, "calls/b.csv": head + row}, "files.calls.rows = 'events'"
    )
    assert rows["calls"][0]["out_calls"] == 2
    assert "1 records of calls are repeats" in report.notes[0]


def test_without_an_id_or_a_time_each_offset_and_each_file_name_counts_once(tmp_path):
    store, untimed = Store(tmp_path), call(0, date=str(to_date(TODAY)))
    store.produce(CALLS, [untimed, untimed])
    store.offset = 0
    store.produce(CALLS, [untimed, untimed])
    assert store.last_days(CALLS, "out_calls") == [2]
    for name, count in (("morning", 1), ("morning", 2), ("evening", 1)):
        store.send(CALLS, [untimed] * count, name)
    assert store.last_days(CALLS, "out_calls") == [5]


def test_a_late_record_adds_to_a_backfill_until_its_day_is_forgotten(tmp_path):
    store = Store(tmp_path)
    store.backfill(CALLS, [call(ago) for ago in range(10)])
    store.calendar = closed_through(TODAY)
    store.produce(CALLS, [call(7, 1), call(8, 1), call(7), call(12), call(12, 1)])
    store.produce(CALLS, [call(12, 1), call(12, 2)])  # a day that was missing altogether
    assert store.last_days(CALLS, "out_calls", 13)[:6] == [3, 0, 0, 1, 1, 2]
    assert store.tally["calls.records_too_late"] == 1

    store.calendar = closed_through(TODAY + 8)
    store.apply(Changes(["a"]))
    assert store.profiles().details[0].records[CALLS.key].days == {}
    store.produce(CALLS, [call(0), call(12)])
    assert store.tally["calls.records_too_late"] == 3
    assert sum(store.last_days(CALLS, "out_calls", 13)) == 14


def test_the_memory_is_five_bytes_a_record_and_goes_with_an_erasure(tmp_path):
    store = Store(tmp_path)
    store.produce(CALLS, [call(0, second) for second in range(100)])
    before = len(store.stored["a"])
    store.produce(CALLS, [call(0, second) for second in range(100, 200)])
    assert len(store.stored["a"]) - before == 500
    assert len(msgspec.msgpack.encode(store.profiles().details[0].records)) < 6 * 200
    store.apply(Changes(["a"], erasures=[Erased(0, TODAY)]))
    store.produce(CALLS, [call(0, 999)])
    assert not store.profiles().details[0].records
    assert not store.profiles().holds_data()


def test_keys_never_change(tmp_path):
    store = Store(tmp_path)
    store.produce(CALLS, [call(0), call(0, record_id="x")])
    assert (
        store.profiles().details[0].records[CALLS.key].days[TODAY].keys.hex()
        == "81f8a90959eb1f663388"
    )


def test_past_the_daily_limit_records_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(count_records, "MAX_DAILY_RECORDS", 3)
    store = Store(tmp_path)
    store.produce(CALLS, [call(0, second) for second in (1, 2, 3, 4, 1)])
    assert (store.last_days(CALLS, "out_calls"), store.tally["calls.records_too_many"]) == ([3], 1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_session_counts_once_on_the_days_that_it_spans(tmp_path, order):
    store, hour = Store(tmp_path), 3600
    start, interim = reading(2, 22 * hour, 0, 0), reading(2, 23 * hour, hour, 1000)
    for row in [start, interim, reading(1, 3 * hour, 5 * hour, 1400)][::order]:
        store.produce(DATA, [row])
    assert store.last_days(DATA, "sessions", 3) == [1, 0, 0]
    assert store.last_days(DATA, "seconds", 3) == [2 * hour, 3 * hour, 0]
    assert store.last_days(DATA, "down_bytes", 3) == [1100, 300, 0]
    store.produce(DATA, [reading(0, hour, 60, 5)])  # its id again, after a restart
    assert store.last_days(DATA, "down_bytes", 3) == [1100, 300, 5]


def test_a_session_may_outlast_the_memory(tmp_path):
    store = Store(tmp_path)
    for ago in range(30, -1, -1):
        store.calendar = closed_through(TODAY - ago - 1)
        store.produce(DATA, [reading(ago, 43_200, (31 - ago) * 86_400, (31 - ago) * 100)])
    assert store.last_days(DATA, "down_bytes", 32) == [50, *[100] * 30, 50]
    assert len(store.profiles().details[0].records[DATA.key].sessions.popitem()[1]) == 10
    store.produce(DATA, [reading(0, 43_200, 20 * 86_400, 2000, "only its end")])
    assert store.last_days(DATA, "down_bytes", 22) == [100, 150, *[200] * 19, 100]


def test_both_legs_of_a_call_and_fields_from_two_columns(read):
    mapping = """
    [[files.calls]]
    match = "log.csv"
    rows = "events"
    columns = {{ subscriber_id = "{}", date = ["day", "time"], {} = ["min", "s"] }}
    scale = {{ {} = [60, 1] }}
    """
    legs = (("from", "out_seconds"), ("to", "in_seconds"))
    rows, _ = read(
        {"log.csv": "from,to,day,time,min,s\n1,2,2026-03-04,23:59,1,5\n1,2,2026-03-04,9:00,,0"},
        "".join(mapping.format(who, field, field) for who, field in legs),
    )
    assert rows["calls"] == [
        {"subscriber_id": "1", "date": "2026-03-04", "out_calls": 2, "out_seconds": 65},
        {"subscriber_id": "2", "date": "2026-03-04", "in_calls": 2, "in_seconds": 65},
    ]


def test_monthly_totals_are_named_as_such(read):
    text = "subscriber_id,date,out_seconds\n1,2026-01-01,6000\n1,2026-02-01,5000"
    with pytest.raises(RetainerError, match=r"monthly totals.*retainer table"):
        read({"calls.csv": text})


def test_simulated_records_add_up_to_the_simulated_days(tmp_path):
    def windows(record_days):
        simulate(tmp_path / "sim", 100, last_day=TODAY, days=20, record_days=record_days)
        with open_history([tmp_path / "sim"], parse_settings({})) as history:
            assert history.record_feeds == [CALLS] * bool(record_days)
            [changes] = history.chunks()
        totals = daily_totals(profiles_on(changes, TODAY), closed_through(TODAY))[CALLS]
        return totals[np.argsort(changes.ids)]

    np.testing.assert_array_equal(windows(5), windows(0))
