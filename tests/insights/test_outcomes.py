import asyncio

import pytest

from retainer.insights.alert_log import count_alerts, record_alerts
from retainer.insights.outcomes import summarise_judged, with_waiting
from retainer.insights.verdicts import judge_due
from retainer.profiles.batch import Profiles
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.schemas.days import to_date
from retainer.schemas.feeds import DATA
from retainer.settings.load import parse_settings
from tests.builders import TODAY, changes, closed_through, profile
from tests.insights.messages import alert

RAISED = TODAY - 100


def calling(first, last, **others):
    return profile(changes([(day, [1, 60, 0, 0]) for day in range(first, last + 1)], **others))


def judge(database, profiles, calendar, **settings):
    async def read(ids):
        stored = [profiles[name].to_bytes()[0] if name in profiles else None for name in ids]
        return Profiles.from_bytes(ids, stored)

    asyncio.run(judge_due(database, read, calendar, parse_settings(settings), TODAY))
    return results(database)


def results(database, *since):
    found = with_waiting(summarise_judged(database, *since), count_alerts(database, *since))
    return {outcome.rule: outcome for outcome in found}


def counts(group):
    return group.judged, group.came_true, group.undecided, group.too_young


def with_verdicts(database, rows, model="churn"):
    """Each row is (subscriber, day, withheld, outcome)."""
    for name, day, withheld, outcome in rows:
        record_alerts(database, [alert(name, day, model=model, withheld=withheld)])
        database.execute(
            "UPDATE alerts SET outcome = ?, customer = ? WHERE subscriber_id = ? AND as_of = ?",
            (outcome, name, name, day),
        )
    return results(database)["retention"]


def test_only_what_began_in_the_next_30_days_counts(database):
    profiles = {
        "silent from day 30": calling(RAISED - 50, RAISED + 29),
        "silent from day 31": calling(RAISED - 50, RAISED + 30),
        "left": calling(RAISED - 50, TODAY, attributes={"left": RAISED + 30}),
        "left later": calling(RAISED - 50, TODAY, attributes={"left": RAISED + 31}),
    }
    record_alerts(database, [alert(name, RAISED) for name in profiles])
    judge(database, profiles, closed_through(TODAY))
    lost = database.execute("SELECT subscriber_id FROM alerts WHERE outcome = 1").fetchall()
    assert sorted(lost) == [("left",), ("silent from day 30",)]


def test_young_alerts_wait_even_if_their_outcome_is_known(database):
    handsets = [(RAISED - 400, "a", "old"), (RAISED + 3, "a", "new")]
    profiles = {
        "a": calling(RAISED, RAISED + 5, attributes={"left": RAISED + 5}, handsets=handsets)
    }
    record_alerts(database, [alert("a", RAISED), alert("a", RAISED, "upgrade", "upgrade")])
    record_alerts(database, [alert("a", RAISED, "other", withheld="opted_out")])
    for days, churn, upgrade in [(29, 0, 0), (30, 0, 1), (59, 0, 1), (60, 1, 1)]:
        found = judge(database, profiles, closed_through(RAISED + days))
        assert found.keys() == {"retention", "upgrade"}
        assert counts(found["retention"].sent) == (churn, churn, 0, 1 - churn)
        assert counts(found["upgrade"].sent) == (upgrade, upgrade, 0, 1 - upgrade)


def test_it_waits_for_the_later_feed(database):
    record_alerts(database, [alert("a", RAISED)])
    calendar = closed_through(RAISED + 61) | {DATA: closed_through(RAISED + 58)[DATA]}
    found = judge(database, {"a": calling(RAISED, RAISED + 61)}, calendar)
    assert counts(found["retention"].sent) == (0, 0, 0, 1)


def test_a_verdict_outlives_the_window_and_the_profile(database):
    record_alerts(database, [alert("a", RAISED)])
    judge(database, {"a": calling(RAISED - 50, RAISED + 3)}, closed_through(TODAY))
    found = judge(database, {}, closed_through(TODAY + 700))
    assert counts(found["retention"].sent) == (1, 1, 0, 0)


def test_an_alert_whose_days_left_the_window_unjudged_counts_neither_way(database):
    profiles = {
        "left": calling(RAISED - 50, RAISED + 3, attributes={"left": RAISED + 3}),
        "stayed": calling(TODAY, TODAY + 200),
    }
    record_alerts(database, [alert(name, RAISED) for name in (*profiles, "expired")])
    found = judge(database, profiles, closed_through(TODAY + 200))
    assert counts(found["retention"].sent) == (0, 0, 3, 0)


def test_late_records_settle_what_an_outage_left_open(database):
    record_alerts(database, [alert("a", RAISED)])
    profiles, outage = {"a": calling(RAISED - 50, RAISED + 20)}, range(RAISED + 30, RAISED + 85)
    found = judge(database, profiles, closed_through(RAISED + 89, outage))
    assert counts(found["retention"].sent) == (0, 0, 0, 1)  # the wait grows, by 30 days at most
    found = judge(database, profiles, closed_through(RAISED + 90, outage))
    assert counts(found["retention"].sent) == (0, 0, 1, 0)
    found = judge(database, profiles, closed_through(RAISED + 92))
    assert counts(found["retention"].sent) == (1, 1, 0, 0)


def test_without_usage_those_with_no_left_date_have_stayed(database):
    profiles = {
        "left": profile(changes(attributes={"left": RAISED + 3})),
        "stayed": profile(changes(attributes={"age": 30.0})),
    }
    record_alerts(database, [alert(name, RAISED) for name in profiles])
    assert counts(judge(database, profiles, EMPTY_CALENDAR)["retention"].sent) == (2, 1, 0, 0)


def test_an_accounts_lines_widen_the_interval(database, tmp_path):
    def width(rule, **settings):
        profiles = {
            f"{account}-{line}": profile(
                changes(
                    attributes={"account_id": str(account), "left": RAISED + 99 * (account % 2)}
                )
            )
            for account in range(20)
            for line in range(4)
        }
        record_alerts(database, [alert(name, RAISED, rule) for name in profiles])
        found = judge(database, profiles, EMPTY_CALENDAR, **settings)[rule].sent.precision
        return found.high - found.low

    assert width("accounts", alerts={"account_attribute": "account_id"}) > 1.8 * width("lines")


def test_uplift_counts_each_subscriber_once_and_precision_every_alert(database):
    # Those who stay are alerted again; counting that would make any offer look better.
    first = [("a", 1, None, 0), ("b", 1, None, 1), ("c", 1, "holdout", 0), ("d", 1, "holdout", 1)]
    again = [("a", 31, None, 0), ("a", 61, None, 0), ("c", 61, "holdout", 1)]
    found = with_verdicts(database, again + first)
    assert (found.sent.precision.value, found.holdout.precision.value) == (1 / 4, 2 / 3)
    assert (found.uplift.effect.value, found.uplift.sent_subscribers) == (0, 2)
    assert found.uplift.verdict == "no clear effect"
    assert counts(results(database, to_date(31))["retention"].sent) == (2, 0, 0, 0)


def test_alerts_from_before_the_holdout_began_are_compared_with_nobody(database):
    before = [(str(name), 1, None, 1) for name in range(9)]
    assert with_verdicts(database, before).uplift is None
    found = with_verdicts(database, [("a", 50, None, 0), ("b", 50, "holdout", 0)])
    assert (found.uplift.effect.value, found.uplift.sent_subscribers) == (0, 1)


@pytest.mark.parametrize(("model", "verdict"), [("churn", "it harms"), ("upgrade", "it helps")])
def test_more_events_among_those_contacted_is_bad_for_churn_only(database, model, verdict):
    rows = [(str(n), 1, "holdout" if n % 2 else None, 1 - n % 2) for n in range(20)]
    assert with_verdicts(database, rows, model).uplift.verdict == verdict
