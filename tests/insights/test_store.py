import itertools
import sqlite3
from contextlib import closing

import pytest

from retainer.insights.alert_log import (
    AlertFilter,
    count_alerts,
    find_alerts,
    record_alerts,
    record_erasures,
)
from retainer.insights.band_history import BandCounts, read_bands, record_bands
from retainer.insights.database import (
    FILE_NAME,
    missed_warning,
    open_database,
    skip_missed,
    write_offsets,
)
from retainer.insights.respell import respell_ids
from retainer.schemas.days import to_date
from retainer.schemas.errors import RetainerError
from tests.builders import TODAY
from tests.insights.messages import alert

FILTERS = [
    AlertFilter(*fields)
    for fields in itertools.product(
        (None, "holdout", "daily_budget"),
        (None, "b"),
        (None, "3"),
        (None, to_date(TODAY - 3)),
        (None, to_date(TODAY - 2)),
    )
]


def many(subscribers):
    return [
        alert(str(name), TODAY - back, rule, withheld=withheld)
        for back in range(5)
        for name in range(subscribers)
        for rule in "ab"
        for withheld in (None, "holdout")
    ]


def everything(database, wanted=None, page=7):
    found, before = find_alerts(database, wanted or AlertFilter(), page)
    while before:
        more, before = find_alerts(database, wanted or AlertFilter(), page, before)
        found += more
    return found


def test_an_alert_delivered_twice_counts_once_but_withheld_then_sent_is_two(database):
    sent, capped = alert("a"), alert("a", withheld="contact_cap")
    record_alerts(database, [capped, sent, sent])
    record_alerts(database, [sent, capped])
    assert everything(database) == [sent, capped]
    assert count_alerts(database) == {
        ("retention", "churn", "sent"): 1,
        ("retention", "churn", "contact_cap"): 1,
    }


def test_every_filter_pages_through_exactly_its_alerts_newest_first(database):
    record_alerts(database, alerts := many(4))
    newest_first = sorted(alerts, key=lambda one: one.raised_at)[::-1]
    for wanted in FILTERS:
        assert everything(database, wanted) == [
            one
            for one in newest_first
            if wanted.status in (None, one.withheld)
            and wanted.rule in (None, one.rule)
            and wanted.subscriber_id in (None, one.subscriber_id)
            and (wanted.since or one.as_of) <= one.as_of <= (wanted.until or one.as_of)
        ]


def test_no_filter_makes_a_page_read_the_whole_table(database):
    record_alerts(database, many(500))
    for wanted, before in itertools.product(FILTERS, (None, (TODAY - 3, 2**50, 0))):
        steps = []
        database.set_progress_handler(lambda steps=steps: steps.append(1), 100)
        find_alerts(database, wanted, 10, before)
        assert len(steps) < 20, wanted  # a scan takes several steps for each of 10,000 rows


def test_erasure_removes_alerts_and_keeps_them_out(database):
    old, other, reissued = alert("a"), alert("b"), alert("a", TODAY + 1)
    record_alerts(database, [old, other])
    record_erasures(database, {"a": TODAY})
    record_erasures(database, {"a": TODAY - 50})  # an older one, replayed
    record_alerts(database, [old, reissued])
    assert everything(database) == [reissued, other]
    assert count_alerts(database).total() == 2
    assert count_alerts(database, since=to_date(TODAY + 1)).total() == 1


def test_alerts_that_kafka_deleted_unread_are_counted_once(database):
    write_offsets(database, {("alerts", 0): 10})
    assert missed_warning(database) is None
    for _ in range(2):
        skip_missed(database, ("alerts", 0), 25)
        skip_missed(database, ("alerts", 1), 5)
    assert "up to 20 alerts" in missed_warning(database)


def test_band_history_stays_small_and_knows_where_each_span_starts(database):
    for at_s in range(0, 2 * 86_400, 60):
        record_bands(database, "churn", BandCounts(at_s, {"high": at_s}))
    assert database.execute("SELECT count(*) FROM bands").fetchone()[0] < 400
    hour = read_bands(database, "churn", "hour", at_s)
    assert [one.counts["high"] for one in hour] == list(range(at_s - 3600, at_s + 1, 60))
    # Nothing changed for a week: the last count still holds.
    later = at_s + 7 * 86_400
    assert read_bands(database, "churn", "day", later) == [
        BandCounts(later - 86_400, {"high": at_s})
    ]


def test_a_store_that_cannot_be_read_is_refused_and_left_alone(tmp_path):
    path = tmp_path / FILE_NAME
    with closing(sqlite3.connect(path)) as newer:
        newer.execute("PRAGMA user_version = 99")
    with pytest.raises(RetainerError, match="newer release"), open_database(tmp_path):
        pass
    path.write_text("not a database" * 100)
    with pytest.raises(RetainerError, match="Cannot use"), open_database(tmp_path):
        pass
    assert path.read_text() == "not a database" * 100


def test_a_store_of_the_first_release_gains_what_it_lacks(tmp_path):
    with open_database(tmp_path) as database, database:
        record_alerts(database, [alert("07700900123", 20_000)])
        database.executescript(
            "DROP VIEW opted_out; DROP TABLE opt_outs; DROP TABLE spelling; PRAGMA user_version = 1"
        )
    with open_database(tmp_path) as database:
        respell_ids(database, "GB")
        wanted = AlertFilter("sent", subscriber_id="+447700900123")
        assert len(find_alerts(database, wanted, 9).alerts) == 1
