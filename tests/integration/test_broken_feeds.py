"""Broken input, on real servers: it is named, raises no alerts, and an operator can clear it."""

from retainer.schemas.days import to_date
from retainer.schemas.feeds import CALLS
from tests.deployment import YESTERDAY, call_event, wait_until

IDS = [f"line-{n}" for n in range(400)]


def backfill(deployment, days_ago):
    rows = (f"{name},{to_date(YESTERDAY - ago)},3,200" for name in IDS for ago in days_ago)
    deployment.write("calls.csv", "subscriber_id,date,out_calls,out_seconds", *rows)
    deployment.run("backfill", deployment.folder / "calls.csv")
    deployment.start_worker()


def send_yesterday(deployment, ids, **totals):
    deployment.produce("calls", [call_event(name) | totals for name in ids])


def test_a_broken_field_is_named_and_heals_and_a_new_level_is_accepted(deployment):
    backfill(deployment, range(1, 40))
    send_yesterday(deployment, IDS[:200], out_calls=3, out_seconds=0)
    problems = deployment.drain(YESTERDAY).problems
    assert any(f"another unit in out_seconds for {to_date(YESTERDAY)}" in p for p in problems)
    assert any("retainer accept-level calls" in problem for problem in problems)

    send_yesterday(deployment, IDS[:200], out_calls=3, out_seconds=200)
    assert "is now the usual one" in deployment.run("accept-level", "calls").stdout
    wait_until(lambda: not deployment.calendar()[CALLS].unhealthy_or_broken())
    assert deployment.drain().healthy


def test_a_storm_is_withheld_and_named_until_it_is_released(deployment):
    deployment.configure(rules={"retention": {"model": "churn", "top_percent": 100}})
    backfill(deployment, range(40))
    deployment.drain()
    send_yesterday(deployment, IDS[:1], out_calls=9)
    wait_until(lambda: deployment.messages("alerts"))

    async def one_a_day(redis):
        earlier = {YESTERDAY - ago: 1 for ago in range(3)}
        await redis.call("hset", redis.key(0, "firings:retention"), mapping=earlier)

    deployment.with_redis(one_a_day)
    send_yesterday(deployment, IDS[1:], out_calls=9)
    assert any("retainer release retention" in p for p in deployment.drain().problems)
    withheld = deployment.messages("withheld")
    assert {alert["withheld"] for alert in withheld} == {"alert_storm"}
    assert len(deployment.messages("alerts")) == len(IDS) - len(withheld) <= 24
    wait_until(lambda: deployment.metrics().get('retainer_rule_held{rule="retention"}') == 1)

    assert "No rule 'other' is held" in deployment.run("release", "other", status=1).stderr
    deployment.run("release", "retention")
    assert deployment.drain().healthy
    assert sorted(alert["subscriber_id"] for alert in deployment.messages("alerts")) == sorted(IDS)
