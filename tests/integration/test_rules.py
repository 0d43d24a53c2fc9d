"""Caps, budgets and topics on real servers."""

import asyncio
import json
import random
import secrets
from collections import Counter

import pytest

from retainer.alerts.policy import Subject
from retainer.alerts.quotas import Claim, MemoryLedger, Quota, claim_for
from retainer.profiles.rule_state import RuleState
from retainer.settings.rules import AlertPolicy, Rule
from retainer.settings.servers import RedisSettings
from retainer.store.connection import Connection
from retainer.store.ledger import RedisLedger
from tests.deployment import YESTERDAY, call_event, wait_until

CAP = Quota("cap", 2, 30, "contact_cap")
BUDGET = Quota("budget", 1, 1, "daily_budget")


@pytest.fixture
async def connection(redis):
    async with Connection(RedisSettings(url=redis.url, key_prefix=secrets.token_hex(4))) as opened:
        yield opened


@pytest.fixture(params=["memory", "redis"])
def ledger(request, connection):
    return MemoryLedger() if request.param == "memory" else RedisLedger(connection)


async def test_places_go_in_order_and_come_free_after_their_days(ledger):
    claims = [("a", 100), ("b", 110), ("c", 110), ("c", 129), ("c", 130), ("d", 139), ("d", 140)]
    answers = await ledger.claim([Claim(holder, day, [CAP]) for holder, day in claims])
    assert answers == [None, None, "contact_cap", "contact_cap", None, "contact_cap", None]
    assert await ledger.claim([]) == []


async def test_asking_again_takes_no_second_place(ledger):
    answers = [await ledger.claim([Claim(holder, 100, [CAP])]) for holder in "aabca"]
    assert answers == [[None], [None], [None], ["contact_cap"], [None]]


async def test_a_refused_claim_takes_nothing(ledger):
    claims = [Claim(holder, 100, [CAP, BUDGET]) for holder in "ab"] + [Claim("c", 100, [CAP])]
    assert await ledger.claim(claims) == [None, "daily_budget", None]
    assert await ledger.claim([Claim("d", 100, [BUDGET._replace(name="none", limit=0)])]) == [
        "daily_budget"
    ]


async def test_a_budget_holds_while_workers_disagree_about_midnight(ledger):
    rule = Rule(model="churn", top_percent=2, daily_budget=2)
    days = [100, 100, 101, 100, 101, 100, 101]
    claims = [
        claim_for("r", rule, AlertPolicy(), Subject(str(n), 99, {}.get, 99, None), RuleState(), day)
        for n, day in enumerate(days)
    ]
    answers = await ledger.claim(claims)
    assert [day for day, no in zip(days, answers, strict=True) if not no] == [100, 100, 101, 101]


async def test_both_ledgers_agree_on_many_random_claims(connection):
    chance = random.Random(0)
    claims = [
        Claim(
            str(chance.randrange(400)),
            n // 100,
            [CAP._replace(name=str(chance.randrange(200))), BUDGET._replace(limit=12)],
        )
        for n in range(9000)  # more than Lua can unpack
    ]
    answers = await RedisLedger(connection).claim(claims)
    assert answers == await MemoryLedger().claim(claims)
    assert set(answers) == {None, "contact_cap", "daily_budget"}


async def test_rival_claims_never_overdraw_and_leave_no_id_behind(connection):
    quota = Quota("contacts:line:secret", 10, 30, "contact_cap")
    rivals = (RedisLedger(connection).claim([Claim(f"secret{n}", 1, [quota])]) for n in range(50))
    assert (await asyncio.gather(*rivals)).count([None]) == 10
    [key] = await connection.call("keys", connection.key(0, "*"))
    assert b"secret" not in b"".join([key, *await connection.call("zrange", key, 0, -1)])
    assert await connection.call("ttl", key) > 30 * 86400


def test_a_budget_holds_across_two_workers_and_a_kill(deployment):
    own_topic = deployment.topic("alerts") + ".own"
    rule = {"model": "churn", "top_percent": 100, "daily_budget": 700, "topic": own_topic}
    deployment.configure(
        rules={"everyone": rule | {"where": {"plan": "gold"}}},
        alerts={"min_history_days": 0, "holdout_percent": 10},
    )
    ids = [f"{n:05}" for n in range(2000)]
    deployment.produce("calls", map(call_event, ids))
    doomed, _ = [deployment.start("worker") for _ in range(2)]
    wait_until(
        lambda: [worker.partitions > 0 for worker in deployment.status().workers] == [True] * 2
    )
    deployment.drain(closed_through=YESTERDAY)

    def qualify(some):
        events = [{"subscriber_id": n, "plan": "gold", "opted_out": n[-1] == "7"} for n in some]
        deployment.produce("subscribers", events)

    qualify(ids[:300])
    wait_until(lambda: deployment.records(own_topic))
    qualify(ids[300:1200])
    doomed.kill()
    qualify(ids[1200:])
    deployment.drain()

    sent = {a["alert_id"]: a for a in (json.loads(r.value) for r in deployment.records(own_topic))}
    withheld = {alert["alert_id"]: alert for alert in deployment.messages("withheld")}
    why = Counter(alert["withheld"] for alert in withheld.values())
    assert len(sent) + why["holdout"] == 700
    assert (why["opted_out"], why["daily_budget"]) == (200, 1100)
    assert 40 < why["holdout"] < 100
    assert sorted(alert["subscriber_id"] for alert in [*sent.values(), *withheld.values()]) == ids
    assert all("withheld" not in alert and alert["reasons"] for alert in sent.values())
    assert deployment.messages("alerts") == []
