"""A damaged profile is one fault: it stops nobody else, and one command repairs it."""

import pytest

from retainer.schemas.days import to_date
from retainer.store.counts import read_filled
from tests.deployment import ALERT_EVERYONE, YESTERDAY, call_event, wait_until
from tests.topics import delete_records

DAMAGES = {
    "text": [("set", "oops")],
    "empty": [("set", "")],
    "flipped": [("setrange", 900, "\x7f\x7f")],
    "longer": [("append", "\0")],
    "hash": [("delete",), ("hset", "field", "value")],
    "list": [("delete",), ("rpush", "value")],
}


def test_damaged_profiles_are_set_aside_named_and_repaired(deployment):
    deployment.configure(**ALERT_EVERYONE)
    ids, days = [*DAMAGES, "whole"], range(YESTERDAY - 9, YESTERDAY - 4)
    rows = (f"{name},{to_date(day)},2" for name in ids for day in days if name != "list")
    deployment.write("history/calls.csv", "subscriber_id,date,out_calls", *rows)
    deployment.run("backfill", "history")
    deployment.produce("subscribers", [{"subscriber_id": "text", "opted_out": True}])
    deployment.produce("calls", [call_event(name, out_calls=3) for name in ids])
    deployment.start_worker()
    deployment.drain(closed_through=YESTERDAY)
    alerted, filled = deployment.alerted(), deployment.with_redis(read_filled)
    assert alerted == sorted({*ids} - {"text"})
    for name in ("subscribers", "alerts"):  # so that only Redis remembers them
        delete_records(deployment, name)

    for name, commands in DAMAGES.items():
        for command, *arguments in commands:
            deployment.on_profile(command, name, *arguments)
    deployment.produce("subscribers", [{"subscriber_id": "hash", "opted_out": True}])
    deployment.produce("calls", [call_event(n, YESTERDAY + 1, out_calls=4) for n in [*ids, "new"]])
    status = deployment.drain()
    assert deployment.alerted() == ["new"]
    assert deployment.last_scores().keys() == {"whole", "new"}
    assert (status.damaged, status.healthy) == (len(DAMAGES), False)
    assert "'empty', 'flipped', 'hash' and 3 more" in deployment.wait_for_problem("retainer repair")
    wait_until(lambda: deployment.metrics()["retainer_damaged_profiles"] == len(DAMAGES))
    assert "retainer repair" in deployment.run("profile", "text", status=1).stderr
    assert {n for n, row in deployment.exported().items() if row["contactable"]} == {"whole", "new"}

    said = deployment.run("repair", "history").stdout
    assert "Repaired text.\n" in said
    assert "Repaired list from Kafka alone" in said
    assert deployment.drain().problems == []
    assert deployment.alerted() == ["new"]
    assert deployment.last_scores().keys() == {*ids, "new"}
    assert {n for n, row in deployment.exported().items() if row["opted_out"]} == {"text", "hash"}
    assert deployment.with_redis(read_filled) == filled | {(0, YESTERDAY + 1): len(ids) + 1}
    # Between the files' end and what Kafka holds, nothing says that the line was silent.
    out_calls = deployment.shown("flipped")["usage"]["calls"]["totals"]["out_calls"]
    assert out_calls[-11:] == [2] * 5 + [None] * 4 + [3, 4]
    assert "No profile is damaged" in deployment.run("repair").stdout


@pytest.mark.parametrize("command", ["erase", "repair"])
def test_the_value_that_was_set_aside_goes_with_an_erasure_or_a_repair(deployment, command):
    deployment.produce("calls", [])
    deployment.on_profile("set", "a", "personal data")
    assert deployment.profiles(["a"]).damaged().all()

    def set_aside():
        return deployment.with_redis(lambda redis: redis.call("hvals", redis.key(0, "damaged")))

    assert set_aside() == [b"personal data"]
    deployment.run(command, *["a"] * (command == "erase"))
    assert set_aside() == []
