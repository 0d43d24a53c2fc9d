"""The parts of the dashboard that need no server."""

import asyncio
import datetime
import json
import re

import pytest

from retainer.dashboard import cache, charts, export, pages, rankings
from retainer.dashboard.models import ModelReport, Models, compare
from retainer.dashboard.overview import Health
from retainer.insights.alert_log import AlertFilter, record_alerts
from retainer.insights.band_history import BandCounts
from retainer.insights.database import open_database
from retainer.insights.drift import Bin, Drift
from retainer.insights.scoreboard import BANDS, Scoreboard
from retainer.schemas.feeds import DATA
from retainer.schemas.outputs import ModelScore
from retainer.scoring.subscriber import Window
from retainer.serving.catalogue import VersionEntry
from retainer.settings.root import Settings
from tests.dashboard.site import ODD_PLAN
from tests.insights.messages import alert, score


def models_page(report):
    health = Health(None, False, [], 0)
    values = {"health": health, "found": Models([report]), "outcomes": None, "least": 1}
    return pages._render("models", **values).body.decode()


def test_shadow_is_compared_on_active_lines_that_both_versions_scored():
    board = Scoreboard()
    pairs = [score(str(n), n, shadow=ModelScore(1 - n / 128, 0, 2)) for n in range(100)]
    others = [
        score("no shadow"),
        score("closed", active=False, shadow=ModelScore(0, 0, 2)),
        score("earlier candidate", shadow=ModelScore(0, 0, 7)),
        score("earlier live", version=5, shadow=ModelScore(0, 0, 2)),
    ]
    board.apply(pairs + others, {})
    found = compare(board, "churn", 1, 2)
    assert (found.subscribers, found.top_overlap) == (100, 0)
    assert found.rank_correlation == pytest.approx(-1)
    assert compare(board, "churn", 1, 3) is None

    versions = [VersionEntry("churn", 3, problem="it is damaged"), VersionEntry("churn", 2)]
    page = models_page(ModelReport("churn", versions, found))
    assert all(words in page for words in ("-1.000", "On 100 subscribers", "it is damaged"))


def test_a_category_in_a_tooltip_cannot_leave_its_attribute():
    drift = Drift("plan", 0.3, "moved", [Bin(ODD_PLAN, 1, 1)])
    page = models_page(ModelReport("churn", [], drift=[drift]))
    [[_, tip]] = json.loads(re.search(r"data-tips='([^'<>]*)'", page)[1])
    assert tip.startswith(ODD_PLAN)


def test_an_unknown_day_is_drawn_unlike_a_day_without_use():
    day = datetime.date(2026, 3, 1)
    drawn = charts.usage(
        Window(day, day, {"up_bytes": [None, 0, 4e6, 1e6]}), DATA.field_named("up_bytes")
    )
    assert drawn.shapes["unknown"] == "M0.00 100v-100.0h250.00V100Z"
    assert re.findall(r"M(\d+).00 100v-(\d+)", drawn.shapes["recent"]) == [
        ("500", "100"),
        ("750", "50"),
    ]
    assert drawn.y_labels == ["4 MB", "1 MB", "0"]
    assert [tip.partition("\n")[2] for _, tip in drawn.tips] == ["unknown", "0 B", "4 MB", "1 MB"]


@pytest.mark.parametrize("count", [0, 1, 33, 34, 999, 3_333_334])
def test_the_band_chart_has_room_for_any_count(count):
    drawn = charts.bands([BandCounts(1e9, dict.fromkeys(BANDS, count))], datetime.UTC)
    assert 3 * count <= int(drawn.y_labels[0].replace(",", "")) <= max(4 * count, 10)


async def test_an_export_of_many_pages_has_one_header_and_every_row(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_PAGE", 2)
    with open_database(tmp_path) as database:
        record_alerts(database, [alert(str(n)) for n in range(5)])
        parts = [part async for part in export.alerts_csv(database, Settings(), AlertFilter())]
    ids = [line.split(",")[1] for line in "".join(parts).splitlines()]
    assert ids == ["subscriber_id", *"43210"]


async def test_many_askers_share_one_fetch_and_a_stuck_one_holds_nobody_up(monkeypatch):
    monkeypatch.setattr(cache, "_PATIENCE_S", 0.01)
    calls, answered = [], asyncio.Event()

    async def fetch():
        calls.append(1)
        await answered.wait()
        return "value"

    value = cache.CachedValue(fetch, fresh_s=1000)
    assert await asyncio.gather(value.get(), value.get()) == [None, None]
    answered.set()
    await asyncio.sleep(0)
    assert (await value.get(), len(calls)) == ("value", 1)


def test_standings_are_reused_but_not_past_an_erasure_or_the_end_of_a_replay(monkeypatch):
    monkeypatch.setattr(rankings, "_REUSED_S_PER_SUBSCRIBER", 1000)
    board = Scoreboard()
    board.apply([score("a", 99.0), score("b")], {})
    counted = rankings.Rankings(board, is_whole=False)
    assert [len(counted.riskiest("churn", count)) for count in (1, 5, 1)] == [1, 2, 1]
    board.apply([score("c")], {})
    assert counted.is_current(is_whole=False)
    assert not counted.is_current(is_whole=True)
    board.apply(["a"], {})
    assert not counted.is_current(is_whole=False)
