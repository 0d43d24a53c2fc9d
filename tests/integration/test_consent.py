"""Nobody who has opted out is offered, whatever is sent and whatever is done to the store."""

import datetime
import random
from collections import defaultdict

import pytest

from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.changes import Changes
from retainer.schemas.days import clock_ms, to_date
from retainer.store.commit import merge_quietly
from retainer.stream import reader
from tests.dashboard.site import Site
from tests.deployment import ALERT_EVERYONE, YESTERDAY, call_event, wait_until
from tests.topics import delete_records

DAY_MS = 86_400_000
HEADER = "subscriber_id,date,age,opted_out"


def day(ago):
    return str(to_date(YESTERDAY + 1 - ago))


class Operator:
    """Each method does one thing to some people."""

    def __init__(self, deployment):
        self.deployment, self.files = deployment, []

    def message(self, people, fields, timestamp_ms=None):
        messages = [{"subscriber_id": name} | fields for name in people]
        self.deployment.produce("subscribers", messages, timestamp_ms)

    def file(self, people, cells):
        name = f"files/subscribers_{len(self.files)}.csv"
        self.files.append(self.deployment.write(name, HEADER, *(f"{n},{cells}" for n in people)))

    def ways_to_opt_out(self):
        message, file = self.message, self.file
        return {
            "signed long ago": lambda who: message(who, {"opted_out": True, "date": day(40)}),
            "fast clock": lambda who: message(who, {"opted_out": True}, clock_ms() + 1_800_000),
            "clock in seconds": lambda who: message(who, {"opted_out": True}, clock_ms() // 1000),
            "bad field": lambda who: message(who, {"opted_out": True, "age": "unknown"}),
            "bad date": lambda who: message(who, {"opted_out": True, "date": "soon"}),
            "upper case": lambda who: message(who, {"OPTED_OUT": "Y"}),
            "camel case": lambda who: message(who, {"optedOut": 1}),
            "undated file": lambda who: file(who, ",30,true"),
            "bad cell": lambda who: file(who, f"{day(2)},unknown,Y"),
        }

    def threats(self):
        message, file, deployment = self.message, self.file, self.deployment
        return {
            "false": lambda who: message(who, {"opted_out": False, "date": day(0)}),
            "null": lambda who: message(who, {"opted_out": None}),
            "fast false": lambda who: message(who, {"opted_out": False}, clock_ms() + 1_800_000),
            "earlier opt-in": lambda who: message(who, {"opted_in": day(50)}),
            "future opt-in": lambda who: message(who, {"opted_in": day(-1)}),
            "later export": lambda who: file(who, f"{day(0)},30,false"),
            "erased": lambda who: deployment.produce(
                "erasures", [{"subscriber_id": name, "date": day(0)} for name in who]
            ),
            "expired": self.expire,
            "deleted": lambda who: [deployment.on_profile("delete", name) for name in who],
            "damaged": lambda who: [deployment.on_profile("set", name, "?") for name in who],
        }

    def expire(self, people):
        async def as_the_sweep_does(update):
            update.delete[:] = update.write[:] = update.announce[:] = True

        self.deployment.with_redis(
            lambda redis: merge_quietly(redis, Changes(people), EMPTY_CALENDAR, as_the_sweep_does)
        )


def empty_redis(deployment):
    async def delete_all(redis):
        await redis.call("delete", *await redis.call("keys", redis.key(0, "*")))

    deployment.with_redis(delete_all)


@pytest.mark.parametrize("seed", range(2))
def test_no_mix_of_events_offers_someone_who_opted_out(deployment, seed):
    chance, operator = random.Random(seed), Operator(deployment)
    rule = ALERT_EVERYONE["rules"]["all"] | {"where": {"plan": "at risk"}}
    deployment.configure(**ALERT_EVERYONE | {"rules": {"all": rule}})
    ways, threats = operator.ways_to_opt_out(), operator.threats()
    refusers, others = ([f"{kind}-{n}" for n in range(150)] for kind in ("out", "in"))
    rounds = [defaultdict(list) for _ in range(4)]
    for name in refusers + others:
        steps = chance.sample(sorted(threats), len(rounds))
        if name in refusers:
            steps[chance.randrange(len(rounds))] = chance.choice(sorted(ways))
        for people, step in zip(rounds, steps, strict=True):
            people[step].append(name)

    calls = (f"{name},{day(1)},1" for name in refusers + others)
    deployment.write("files/calls.csv", "subscriber_id,date,out_calls", *calls)
    site, worker = Site(deployment).start(), deployment.start_worker()
    for people in rounds:
        for step in chance.sample(sorted(people), len(people)):
            (ways | threats)[step](people[step])
        deployment.run("send", "files")  # the older files too
        deployment.drain()
    assert deployment.status().counts["consent.ignored_false"] > 0

    if seed % 2:  # Redis loses everything, and Kafka no longer has the messages
        worker.stop()
        empty_redis(deployment)
        delete_records(deployment, "subscribers")
        for path in operator.files:
            path.unlink()
    deployment.run("backfill", "files")
    deployment.run("repair", "files")
    if seed % 2:
        deployment.start_worker()

    # Dated tomorrow, so that it also counts for the erased.
    deployment.produce("calls", [call_event(name, YESTERDAY + 2) for name in refusers + others])
    operator.message(refusers + others, {"plan": "at risk", "date": day(-1)})
    deployment.drain(closed_through=YESTERDAY)
    assert deployment.alerted() == sorted(others)
    withheld = {(one["subscriber_id"], one["withheld"]) for one in deployment.messages("withheld")}
    assert withheld == {(name, "opted_out") for name in refusers}
    assert {name for name, row in deployment.exported().items() if row["contactable"]} == {*others}
    site.wait_until(lambda: sorted(site.riskiest_ids()) == sorted(others))
    assert "out-" not in site.request("/subscribers").text


def test_an_opt_out_takes_someone_off_every_list_until_they_opt_in(deployment):
    deployment.configure(**ALERT_EVERYONE)
    deployment.produce("calls", [call_event("stays"), call_event("refuses")])
    site = Site(deployment).start()
    deployment.start_worker()
    site.wait_until(lambda: len(site.alerted_ids(status="sent")) == 2)

    def lists():
        exported = site.request("/api/alerts.csv").text
        on_lists = (site.riskiest_ids(), site.alerted_ids(status="sent"), exported)
        return ["refuses" in listed for listed in on_lists]

    deployment.produce("subscribers", [{"subscriber_id": "refuses", "opted_out": True}])
    site.wait_until(lambda: lists() == [False] * 3)
    assert "refuses" in site.alerted_ids(status="any")  # the record of what was sent stays
    assert site.api("subscriber", id="refuses")["opted_out"]
    assert "Do not contact" in site.request("/subscriber", id="refuses").text
    assert "do not contact" in deployment.run("profile", "refuses").stdout
    site.child.stop()
    assert site.start().riskiest_ids() == ["stays"]

    now = datetime.datetime.now(datetime.UTC).isoformat()
    deployment.run("send", deployment.write("in.csv", "subscriber_id,opted_in", f"refuses,{now}"))
    site.wait_until(lambda: lists() == [True] * 3)
    assert deployment.shown("refuses")["attributes"]["opted_out"] is False

    deployment.produce("subscribers", [{"subscriber_id": "refuses", "opted_out": True}])
    deployment.drain()
    deployment.run("erase", "refuses")
    assert "opt-out is on record" in deployment.run("profile", "refuses", status=1).stderr


def test_opt_outs_in_a_backlog_go_before_the_usage_beside_them(deployment):
    deployment.configure(**ALERT_EVERYONE)
    header = "subscriber_id,date,out_calls"
    deployment.run("backfill", deployment.write("calls.csv", header, f"first,{day(1)},1"))
    filler = [{"subscriber_id": "first", "age": 30}] * (3 * reader._MAX_RECORDS)
    refusers = [f"out-{n}" for n in range(50)]
    opt_outs = [{"subscriber_id": name, "opted_out": True} for name in refusers]
    deployment.produce("subscribers", filler + opt_outs)
    deployment.produce("calls", [*map(call_event, refusers), *[call_event("first")] * len(filler)])
    deployment.start_worker()
    deployment.drain()
    assert deployment.alerted() == ["first"]
    assert len(wait_until(lambda: deployment.messages("withheld"))) == len(refusers)


def test_sending_a_file_again_undoes_no_correction(deployment):
    write, run = deployment.write, deployment.run
    write("old/subscribers_1.csv", "subscriber_id,date,plan", f"a,{day(0)},wrong")
    write("old/subscribers_2.csv", "subscriber_id,lines", "a,9")
    write("old/calls_1.csv", "subscriber_id,date,out_calls", f"a,{day(3)},90")
    deployment.start_worker()
    run("send", "old")
    deployment.drain()
    run("send", write("subscribers.csv", "subscriber_id,date,plan", f"a,{day(0)},right"))
    deployment.produce("subscribers", [{"subscriber_id": "a", "date": day(2), "lines": 1}])
    deployment.produce("calls", [call_event("a", YESTERDAY - 2, out_calls=9, correction=True)])

    write("old/calls_2.csv", "subscriber_id,date,out_calls", f"a,{day(1)},5")  # the folder grows
    for arguments in (("old",), ("old/subscribers_2.csv",)):
        for command in ("send", "backfill"):
            run(command, *arguments)
    deployment.drain()
    shown = deployment.shown("a")
    assert shown["attributes"] == {"lines": 1, "plan": "right"}
    assert shown["usage"]["calls"]["totals"]["out_calls"][-3::2] == [9, 5]


def test_renaming_a_rule_alerts_nobody_again(deployment):
    deployment.configure(**ALERT_EVERYONE)
    deployment.produce("calls", [call_event("before")])
    worker = deployment.start_worker()
    deployment.drain(closed_through=YESTERDAY)
    worker.stop()
    deployment.values["rules"] = {}
    deployment.configure(rules={"renamed": ALERT_EVERYONE["rules"]["all"]})
    deployment.produce("calls", [call_event(name, out_calls=2) for name in ("before", "after")])
    deployment.start_worker()
    deployment.drain()
    assert deployment.alerted() == ["after", "before"]
