"""Works out each phrase about usage again, from the events alone."""

import re

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from retainer.alerts.facts import Explained
from retainer.alerts.reasons import NOTHING_STANDS_OUT, reasons
from retainer.features.builder import TENSOR_GROUPS, build_features
from retainer.features.feed_inputs import usage_inputs
from retainer.profiles.calendar import EMPTY_CALENDAR, FeedCalendar
from retainer.profiles.changes import AttributeUpdate, Changes
from retainer.schemas.contract import Description
from retainer.schemas.feeds import BALANCE, CALLS, DATA, SHIPPED_FEEDS, SMS, TOPUPS
from tests.builders import TODAY, profile, usage

GROUPS = sorted({i.group for i in usage_inputs(SHIPPED_FEEDS)} | {TENSOR_GROUPS["calls"]})
# The feed, its fields, and what divides a daily total to give the number shown.
SUBJECTS = {
    "outgoing calls": (CALLS, [0], 1),
    "outgoing call time": (CALLS, [1], 60),
    "incoming calls": (CALLS, [2], 1),
    "incoming call time": (CALLS, [3], 60),
    "calls": (CALLS, [0, 2], 1),
    "call time": (CALLS, [1, 3], 60),
    "data sessions": (DATA, [0], 1),
    "time online": (DATA, [1], 60),
    "data use": (DATA, [2, 3], 1e6),
    "messages sent": (SMS, [0], 1),
    "messages received": (SMS, [1], 1),
    "top-ups": (TOPUPS, [0], 1 / 30),
    "amount topped up": (TOPUPS, [1], 1 / 30),
    "balance": (BALANCE, [0], 1),
}
STOPPED = {"calls": CALLS, "data use": DATA, "messages sent": SMS, "top-ups": TOPUPS}
SUBJECT, AMOUNT = f"({'|'.join(SUBJECTS)})", r"([\d,.]+|under 0\.01|none)(?: min| MB)?"
RATE = rf"{AMOUNT}(?: a day| a month)?"


class Line:
    """Its totals by feed, as [days ago, field]. NaN is unknown."""

    def __init__(self, habits, age, outage, model):
        self.more_is_risky, self.totals, sent = model == "upgrade", {}, {}
        for feed, (usual, recent, span, every) in zip(SHIPPED_FEEDS, habits, strict=True):
            totals = np.zeros((180, len(feed.fields)))
            totals[span::every], totals[:span:every] = (
                usual[: totals.shape[1]],
                recent[: totals.shape[1]],
            )
            totals[age:] = totals[outage] = np.nan
            known = [ago for ago in range(180) if not np.isnan(totals[ago, 0])]
            sent[feed] = usage(*((TODAY - ago, totals[ago]) for ago in known))
            self.totals[feed] = totals
        joined = AttributeUpdate(0, TODAY, 0, {"joined": TODAY - age + 1})
        self.profiles = profile(Changes(["a"], sent, [joined]))
        days = FeedCalendar(TODAY, TODAY - 179, tuple(TODAY - ago for ago in outage))
        self.features = build_features(self.profiles, dict.fromkeys(SHIPPED_FEEDS, days), {})
        self.active = np.max([self.used(feed) for feed in SHIPPED_FEEDS if feed.use], axis=0)

    def used(self, feed):
        places = [feed.field_names.index(name) for name in feed.use or feed.field_names]
        return np.sign(self.totals[feed][:, places].sum(axis=1))

    def series(self, subject):
        feed, places, unit = SUBJECTS[subject]
        return self.totals[feed][:, places].sum(axis=1) / unit

    def changed(self, subject, way, percent, days):
        series = self.series(subject)
        change = np.nanmean(series[: int(days)]) / np.nanmean(series[30:]) - 1
        assert (way == "up") == self.more_is_risky
        assert int(percent) / (100 if way == "up" else -100) == pytest.approx(change, 0.01, 0.0101)

    def soared(self, subject, before, now, days):
        assert self.more_is_risky
        assert_about(before, np.nanmean(self.series(subject)[30:]))
        assert_about(now, np.nanmean(self.series(subject)[: int(days or 30)]))

    def level(self, subject, now):
        assert_about(now, np.nanmean(self.series(subject)[:30]))

    def none_in(self, subject, days):
        assert not self.more_is_risky
        assert (self.series(subject)[: int(days)] == 0).all()

    def none_on(self, subject, days):
        assert not self.more_is_risky
        spans = (self.series(subject)[:span] for span in (7, 30))
        assert any(np.nansum(own) == 0 and (own == 0).sum() == int(days) for own in spans)

    def idle(self, subject, days, gap=None):
        feed = BALANCE if subject == "balance" else STOPPED.get(subject)
        used = self.used(feed) if feed else self.active
        known = used[~np.isnan(used)]
        assert not self.more_is_risky
        assert int(days) == np.append(known, 1).argmax()
        if gap:
            assert int(gap) == pytest.approx(np.diff(np.flatnonzero(known)).mean(), abs=0.5)

    def at_zero(self, days):
        assert int(days) == (self.series("balance")[:30] == 0).sum()

    def active_on(self, active, known, usually):
        spans = (self.active[:span] for span in (7, 30))
        assert (int(active), int(known)) in [(np.nansum(s), np.isfinite(s).sum()) for s in spans]
        if usually:
            assert int(usually) == pytest.approx(
                np.nanmean(self.active[30:]) * int(known), abs=0.51
            )
            assert (int(active) > int(usually)) == self.more_is_risky

    def first_used(self, days):
        assert int(days or 0) == np.flatnonzero(self.active == 1).max()

    def unknown(self, subject):
        assert np.isnan(self.series(subject)[:30]).all()


def reason(model, group, profiles, features):
    described, explained = (
        Description(model, 1, [], [], [group]),
        Explained(profiles, features.calendar, [0]),
    )
    [text] = reasons(described, np.ones(1, np.float32), features, 0, explained)
    return text


def assert_about(shown, value):
    stated = {"none": 0, "under 0.01": 0.005}.get(shown)
    stated = float(shown.replace(",", "")) if stated is None else stated
    assert stated == pytest.approx(value, rel=0.06, abs=0.005)


CHECKS = {
    rf"{SUBJECT} (up|down) (\d+)% in (\d+) days": Line.changed,
    rf"{SUBJECT} up from {AMOUNT} to {RATE}(?: in (\d+) days)?": Line.soared,
    rf"{SUBJECT} at {RATE}": Line.level,
    rf"no {SUBJECT} in (\d+) days": Line.none_in,
    rf"no {SUBJECT} on (\d+) recent days?": Line.none_on,
    rf"no (activity|{'|'.join(STOPPED)}) for (\d+) days(?:, usually every (\d+) days?)?": Line.idle,
    r"(balance) at zero for (\d+) days": Line.idle,
    r"balance at zero on (\d+) of the last 30 days": Line.at_zero,
    r"active on (\d+) of (?:the last )?(\d+) (?:recent )?days?(?:, usually (\d+))?": Line.active_on,
    r"first use on record (?:today|(\d+) days? ago)": Line.first_used,
    rf"no figures for {SUBJECT} in 30 days": Line.unknown,
}

totals = st.just((0,) * 4) | st.tuples(*[st.sampled_from([0, 1, 3, 40, 2048, 2**24])] * 4)
habit = st.tuples(totals, totals, st.integers(0, 45), st.sampled_from([1, 1, 2, 7]))
outages = st.builds(
    lambda start, days: list(range(start, start + days)), st.integers(1, 40), st.integers(0, 9)
)


@settings(max_examples=300)
@given(
    st.tuples(*[habit] * len(SHIPPED_FEEDS)),
    st.just(180) | st.integers(1, 60),
    outages,
    st.sampled_from(["churn", "upgrade"]),
)
@example((((0,) * 4, (0,) * 4, 0, 1),) * 5, 2, [], "churn")
def test_each_phrase_is_true_and_reads_in_the_direction_of_the_risk(habits, age, outage, model):
    line = Line(habits, age, outage, model)
    for group in GROUPS:
        text = reason(model, group, line.profiles, line.features)
        if text != NOTHING_STANDS_OUT:
            [(check, found)] = [(c, m) for p, c in CHECKS.items() if (m := re.fullmatch(p, text))]
            check(line, *found.groups())


def test_a_call_on_an_open_day_is_not_denied():
    calls = [(TODAY - ago, [0 if 0 < ago < 7 else 9, 9, 9, 9]) for ago in range(1, 180)]
    profiles = profile(Changes(["a"], {CALLS: usage((TODAY, [1, 1, 1, 1]), *calls)}))
    calendar = EMPTY_CALENDAR | {CALLS: FeedCalendar(TODAY - 1, TODAY - 179)}
    said = reason("churn", "outgoing_calls", profiles, build_features(profiles, calendar, {}))
    assert said == "outgoing calls on only 1 of the last 7 days"
