import csv
import random
import tomllib
from collections import Counter, defaultdict
from datetime import date, datetime
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

import retainer.cli.history  # noqa: F401 (registers the commands)
from retainer.cli.app import app
from retainer.files import daily_totals, spill
from retainer.files.history import open_history
from retainer.schemas import feeds
from retainer.schemas.days import to_date, to_day
from retainer.settings.load import parse_settings
from retainer.settings.root import Settings

NODOBO = Path(__file__).parents[2] / "examples" / "nodobo" / "retainer.toml"
DAY = to_day(date(2026, 3, 4))
CALLS = "subscriber_id,date,out_calls\n01,2026-03-04,3\n"


def daily_calls(history, subscribers):
    days, ids = {}, []
    for chunk in history.chunks(subscribers):
        assert len(chunk.ids) <= subscribers
        ids += chunk.ids
        for row, day, totals in zip(*chunk.usage[feeds.CALLS][:3], strict=True):
            assert (chunk.ids[row], day) not in days
            days[chunk.ids[row], day] = totals.tolist()
    assert len(ids) == len(set(ids)) == history.subscriber_count
    return days


def add_call(days, key, outgoing, seconds):
    days[key][0 if outgoing else 2] += 1
    days[key][1 if outgoing else 3] += seconds


@pytest.mark.parametrize("seed", range(3))
def test_a_history_larger_than_memory_gives_the_same_days(write, monkeypatch, seed):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 2000)
    monkeypatch.setattr(daily_totals, "BUCKET_SUBSCRIBERS", 7)
    rng, expected = random.Random(seed), defaultdict(lambda: [0] * 4)
    files = dict.fromkeys((f"calls/{n}.csv" for n in "abc"), "subscriber_id,date,direction,seconds")
    for _ in range(600):
        who, day, seconds = f"0{rng.randrange(40)}", DAY + rng.randrange(9), rng.randrange(99)
        way = rng.choice(["in", "out"])
        files[rng.choice(list(files))] += f"\n{who},{to_date(day)},{way},{seconds}"
        add_call(expected, (who, day), way == "out", seconds)
    folder = write(files)
    settings = parse_settings({"files": {"calls": {"rows": "events"}}})
    with open_history([folder, folder / "calls" / "a.csv"], settings) as history:
        assert daily_calls(history, 5) == daily_calls(history, 1000) == expected
        assert history.filled == Counter((0, day) for _, day in expected)
        assert (history.first_day, history.last_day) == (DAY, DAY + 8)
        assert history.rows_before("calls", DAY + 9) == 600
        sent = pl.concat(history.messages("calls", DAY + 2, DAY + 4))
    assert sent["date"].is_sorted()
    assert {(who, to_day(when)): totals for who, when, *totals in sent.rows()} == {
        key: totals for key, totals in expected.items() if DAY + 2 <= key[1] <= DAY + 4
    }


def test_undated_attributes_reach_training_only_if_unchanging(write):
    people = (
        "subscriber_id,date,age,star_level,left,opted_out\n01,,30,3,2026-03-01,Yes\n"
        "02,2026-02-02,,4,,\n"
    )
    with open_history(
        [write({"calls.csv": CALLS, "subscribers.csv": people})], Settings()
    ) as found:
        (live,), (training,) = found.chunks(), found.chunks(unchanging_from=5)
        assert found.undated_attributes == {"age", "star_level", "left", "opted_out"}
        assert not found.simulated
    dated = (1, DAY - 30, 0, {"star_level": "4"})
    values = {"age": 30.0, "left": DAY - 3, "star_level": "3", "opted_out": True}
    assert repr(live.attributes[0].values) == repr(values)
    assert [update[:4] for update in live.attributes] == [(0, DAY, 0, values), dated]
    assert [update[:4] for update in training.attributes] == [
        dated,
        (0, 5, 0, {"age": 30}),
        (0, DAY - 3, 0, {"left": DAY - 3}),
    ]


def test_nodobo_matches_an_independent_count(real_data):
    path = real_data / "nodobo" / "calls.csv"
    settings = parse_settings(tomllib.loads(NODOBO.read_text()))
    expected = defaultdict(lambda: [0] * 4)
    for who, _, way, seconds, when in csv.reader(path.read_text().splitlines()):
        at = datetime.strptime(when, "%a %b %d %H:%M:%S %z %Y").astimezone(settings.time_zone)
        if way != "Missed":
            add_call(expected, (who, to_day(at)), way == "Outgoing", int(seconds))
    with open_history([path], settings) as history:
        assert daily_calls(history, 10) == expected
        assert (history.report.filtered, history.report.rejected) == (1824, 0)
        assert history.subscriber_count == 27


def test_check_warns_of_ids_that_lost_their_zeros(write):
    folder = write({"calls.csv": CALLS, "subscribers.csv": "subscriber_id,plan,city\n1,gold,Oslo"})
    shown = CliRunner().invoke(app, ["check", str(folder)], catch_exceptions=False).stdout
    assert "as 1 and 01 do" in shown
    assert "ignores: city" in shown
    assert "Training ignores undated values of plan" in shown


def test_a_simulated_folder_passes_check():
    CliRunner().invoke(app, ["simulate", "sim", "--subscribers", "50"], catch_exceptions=False)
    shown = CliRunner().invoke(app, ["check", "sim"], catch_exceptions=False).stdout
    assert "50 simulated subscribers" in shown
    assert shown.count(" 0 rejected") == 7
