"""Single records from files and from an operator's own topic, on real servers."""

import csv
import random
import re
import sys
import tomllib
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from retainer.features.usage import daily_totals, window_ends
from retainer.schemas.contract import MODELS
from retainer.schemas.days import to_date, to_day
from retainer.schemas.feeds import CALLS
from tests.deployment import YESTERDAY, wait_until
from tests.registry import Registry
from tests.topics import create_topic

NODOBO = Path(__file__).parents[2] / "examples" / "nodobo" / "retainer.toml"
PARTY = {"type": "record", "name": "Party", "fields": [{"name": "msisdn", "type": "string"}]}
WAY = {"type": "enum", "name": "Way", "symbols": ["Outgoing", "Incoming", "Missed"]}
CALL = {
    "type": "record",
    "name": "Call",
    "fields": [
        {"name": "party", "type": PARTY},
        {"name": "start", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "type", "type": WAY},
        {"name": "duration", "type": ["null", "int"]},
    ],
}
COLUMNS = {
    "subscriber_id": "party.msisdn",
    "date": "start",
    "direction": "type",
    "seconds": "duration",
}


def own_topic(deployment, source, **mapping):
    """Returns the name by which `deployment.produce` writes to it."""
    create_topic(deployment, "theirs", partitions=2)
    deployment.configure(messages={source: {"topic": deployment.topic("theirs"), **mapping}})
    return "theirs"


@pytest.fixture(scope="module")
def nodobo(real_data):
    """Its rows with their times, and each subscriber's days by a count of our own."""
    with (real_data / "nodobo" / "calls.csv").open(newline="") as file:
        rows = [
            (row, datetime.strptime(row[4], "%a %b %d %H:%M:%S %z %Y")) for row in csv.reader(file)
        ]
    days = defaultdict(lambda: defaultdict(lambda: [0, 0, 0, 0]))
    for (subscriber, _, direction, seconds, _), moment in rows:
        if direction != "Missed" and moment.year > 1980:
            totals = days[subscriber][to_day(moment.astimezone(ZoneInfo("Europe/London")).date())]
            first = 2 * (direction == "Incoming")
            totals[first] += 1
            totals[first + 1] += max(int(seconds), 0)
    assert len(days) == 27
    return rows, days


def assert_nodobo_windows(deployment, expected):
    last_day = max(day for days in expected.values() for day in days)
    deployment.drain(closed_through=last_day)
    assert deployment.stored_ids() == sorted(expected)
    profiles, calendar = deployment.profiles(list(expected)), deployment.calendar()
    assert (window_ends(profiles, CALLS, calendar[CALLS]) == last_day).all()
    wanted = [
        [days[day] for day in range(last_day - 179, last_day + 1)] for days in expected.values()
    ]
    found = np.nan_to_num(daily_totals(profiles, calendar)[CALLS])
    np.testing.assert_allclose(found, wanted, rtol=0.0005)


def test_nodobo_as_one_file(deployment, real_data, nodobo):
    rows, expected = nodobo
    deployment.configure(**tomllib.loads(NODOBO.read_text()))
    deployment.start_worker()
    printed = deployment.run("send", real_data / "nodobo" / "calls.csv")
    assert "1,824" in printed.stdout + printed.stderr  # the missed calls
    too_old = sum(moment.year == 1980 and row[2] != "Missed" for row, moment in rows)
    assert f"{too_old} rows of calls are too old" in printed.stdout
    assert_nodobo_windows(deployment, expected)
    scores = deployment.last_scores()
    assert scores.keys() == expected.keys()
    assert all(
        0 <= score[model]["probability"] <= 1 for score in scores.values() for model in MODELS
    )
    assert deployment.messages("alerts") == []


@pytest.mark.slow
def test_nodobo_as_shuffled_hourly_files_with_repeats(deployment, nodobo):
    (rows, expected), chance, hours = nodobo, random.Random(0), defaultdict(list)
    for row, moment in rows:
        hours[f"{moment:%Y%m%d%H}"].append(",".join(row))
    files = [*hours.values(), *chance.sample(list(hours.values()), 300)]
    chance.shuffle(files)
    for number, lines in enumerate(files):
        deployment.write(f"{number % 3}/calls-{number}.csv", *lines)
    deployment.configure(**tomllib.loads(NODOBO.read_text()))
    for folder in "012":
        deployment.run("send", folder)
    deployment.start_worker()
    assert_nodobo_windows(deployment, expected)


def test_nodobo_as_avro_records_with_a_worker_killed_midway(deployment, nodobo):
    rows, expected = nodobo
    with Registry() as registry:
        deployment.configure(time_zone="Europe/London", kafka={"registry": {"url": registry.url}})
        topic = own_topic(
            deployment, "calls", rows="events", columns=COLUMNS, drop={"direction": "Missed"}
        )
        serialize = registry.avro(CALL)
        sent = [
            serialize(
                {"party": {"msisdn": row[0]}, "start": at, "type": row[2], "duration": int(row[3])}
            )
            for row, at in rows
        ]
        random.Random(0).shuffle(sent)
        deployment.produce(topic, sent + sent[:2000])
        shown = deployment.run("check", "--topic", deployment.topic(topic)).stdout
        assert "subscriber_id from party.msisdn" in shown
        assert re.search(r"such as: subscriber_id=\d+ date=201\d-\d\d-\d\d out_calls=[01] ", shown)

        registry.stop()
        command = [sys.executable, "-m", "tests.faults.worker", deployment.folder]
        (deployment.folder / "kill-at.clear").touch()
        doomed = deployment.start("worker", command=command)
        assert "registry" in deployment.wait_for_problem("waits for")
        registry.start()
        wait_until(lambda: doomed.process.poll() == -9)
        assert 0 < deployment.status().counts["calls.records_counted"] < 5000
        deployment.start_worker()
        assert_nodobo_windows(deployment, expected)
    assert {letter["kind"] for letter in deployment.messages("dead-letters")} <= {"bad_field"}


def test_late_records_are_added_or_kept_and_a_replay_counts_once(deployment):
    def calls(name, *times):
        rows = (f"a,{to_date(YESTERDAY - ago)} {at},60" for ago, at in times)
        return deployment.write(name, "subscriber_id,date,seconds", *rows)

    def out_calls():
        deployment.drain()
        return deployment.windows(["a"])[0, -10:, 0].tolist()

    deployment.configure(files={"calls": {"rows": "events"}})
    history = [(ago, "09:00") for ago in range(10)]
    deployment.run("backfill", calls("calls.csv", *history))
    worker = deployment.start_worker()
    deployment.run("send", calls("calls-late.csv", (7, "23:58"), (9, "23:58"), (0, "09:00")))
    assert out_calls() == [1, 1, 2, *[1] * 7]
    [letter] = deployment.messages("dead-letters")
    assert (letter["kind"], letter["topic"]) == ("too_late", deployment.topic("records.calls"))
    assert "came too late" not in str(deployment.status().problems)  # one stray is no problem
    deployment.run("backfill", calls("calls.csv", *history, (9, "23:58")))
    assert out_calls() == [2, 1, 2, *[1] * 7]

    deployment.produce("records.calls", [{"msisdn": "a", "date": str(to_date(YESTERDAY))}])
    deployment.drain(), worker.stop()
    deployment.configure(kafka={"fields": {"records.calls": {"subscriber_id": "msisdn"}}})
    for _ in range(2):
        assert "Sent 1 again. 1 are still refused." in deployment.run("replay").stdout
    deployment.start_worker()
    assert out_calls()[-1] == 2


def test_a_delete_that_erases_is_recorded_for_good(deployment):
    topic = own_topic(deployment, "subscribers", columns={"subscriber_id": "id"}, deletes="erase")
    rows = [{"id": name, "plan": "gold"} for name in "ab"]
    deployment.produce(
        topic, [{"before": None, "after": row, "op": "c", "ts_ms": 1} for row in rows]
    )
    deployment.start_worker()
    deployment.drain()
    deployment.produce(topic, [{"before": rows[0], "after": None, "op": "d", "ts_ms": 2}, None])
    wait_until(lambda: deployment.messages("erasures"))
    assert deployment.drain().counts["ignored.tombstones"] == 1
    assert [one["subscriber_id"] for one in deployment.messages("erasures")] == ["a"]
    assert list(deployment.last_scores()) == ["b"]
