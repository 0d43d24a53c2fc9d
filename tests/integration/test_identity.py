"""One person has one profile: under any spelling, after an upgrade, and until they are erased."""

import csv
import itertools
import random
import tomllib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from retainer.alerts.decide import subject_of
from retainer.alerts.policy import customer
from retainer.cli._erasures import erased_ids
from retainer.features.usage import daily_totals
from retainer.insights.database import open_database
from retainer.local.processes import LOOPBACK, free_port
from retainer.profiles.formats import FORMAT_2
from retainer.schemas.contract import MODELS
from retainer.schemas.days import NO_DAY, to_day
from retainer.schemas.feeds import CALLS
from retainer.settings.load import parse_settings
from retainer.store import commit, migration
from retainer.store.counts import read_filled
from retainer.store.scan import PAGE
from retainer.store.spellings import find_two_spellings
from tests.builders import changes, profile
from tests.dashboard.site import Site
from tests.deployment import ALERT_EVERYONE, YESTERDAY, Deployment, call_event

NODOBO = Path(__file__).parents[2] / "examples" / "nodobo" / "retainer.toml"
E164, NATIONAL, BARE = "+447700900123", "07700900123", "447700900123"


def test_setting_a_country_waits_for_a_migration_that_merges_the_spellings(deployment):
    deployment.configure(**ALERT_EVERYONE)
    deployment.produce("calls", [call_event(BARE), call_event("07700900555")])
    deployment.produce("calls", [call_event(E164, YESTERDAY - 1, out_calls=4)])
    deployment.produce("subscribers", [{"subscriber_id": NATIONAL, "opted_out": True, "age": 30}])
    site, worker = Site(deployment).start(), deployment.start_worker()
    deployment.drain(closed_through=YESTERDAY)
    assert "Set `country`" in deployment.wait_for_problem("one number in several spellings")
    alerted = deployment.alerted()
    site.wait_until(lambda: len(site.alerted_ids(status="sent")) == len(alerted))
    worker.stop(), site.child.stop()

    deployment.configure(country="GB")
    deployment.start("worker")
    assert "retainer migrate" in deployment.wait_for_problem("waits for")
    for command in (("profile", BARE), ("erase", BARE), ("export", "a.csv")):
        assert "retainer migrate" in deployment.run(*command, status=1).stderr
    assert "3 ids were respelt" in deployment.run("migrate").stdout
    deployment.produce("calls", [call_event(7700900555, out_calls=3)])
    assert deployment.drain().problems == []
    assert deployment.stored_ids() == sorted(deployment.last_scores()) == [E164, "+447700900555"]
    assert deployment.alerted() == alerted  # the cooldowns have moved too
    assert deployment.with_redis(read_filled) == {(0, YESTERDAY): 2, (0, YESTERDAY - 1): 1}
    moved = subject_of(deployment.profiles(["+447700900555"]), 0, deployment.settings.alerts, 0)
    assert customer(deployment.settings.alerts, moved) == "line:07700900555"  # for the holdout

    site.start().wait_until(lambda: site.riskiest_ids() == ["+447700900555"])
    for spelling in (E164, "07700 900123", f" {BARE}"):
        for found in (deployment.shown(spelling), site.api("subscriber", id=spelling)):
            assert (found["subscriber_id"], found["opted_out"]) == (E164, True)
            assert found["usage"]["calls"]["totals"]["out_calls"][-2:] == [4, 1]
        assert E164 in site.request("/subscriber", id=spelling).text
    assert site.alerted_ids(id="+44 7700 900555") == ["07700900555"]
    assert deployment.run("erase", "07700 900555").stdout == "Erased +447700900555.\n"
    site.wait_until(lambda: "07700900555" not in site.alerted_ids())
    assert "0555" not in deployment.run("tail", "alerts", "--from-start", "--until-end").stdout


def test_two_spellings_are_found_among_other_peoples_keys(deployment):
    theirs = [f"theirs:{number}" for number in range(20 * PAGE)]

    async def found(redis):
        await redis.call("mset", dict.fromkeys(theirs + redis.profile_keys(0, [E164, BARE]), "x"))
        try:
            return await find_two_spellings(redis)
        finally:
            await redis.call("delete", *theirs)

    assert set(deployment.with_redis(found)) == {E164, BARE}


def in_format_2(events, attributes=(), alerts=()):
    """As the first release stored it. tests/profiles has a value that it really wrote."""
    window, fixed = profile(events).windows[CALLS.key], np.zeros((), FORMAT_2)
    fixed["format"], fixed["revision"], fixed["newest"] = 2, 7, (window.newest[0], NO_DAY)
    fixed["as_of"] = fixed["erased_through"] = NO_DAY
    fixed["rings"][0] = np.roll(window.codes[0], window.newest[0] + 1, axis=0)
    return fixed.tobytes() + msgspec.msgpack.encode([dict(attributes), [], dict(alerts), [], b""])


def write_first_release(deployment):
    used, day = changes([(YESTERDAY, [2] * 4)]), YESTERDAY - 9
    owners = {"age": [day - 90, 0, 71.0], "left": [day - 50, 0, day - 50], "joined": [day, 0, day]}
    for name, value in {
        "refuser": in_format_2(used, {"opted_out": [day, 0, True]}),
        "contacted": in_format_2(used, alerts={"all": [day, False, day, None]}),
        "007": in_format_2(used),
        "007.0": in_format_2(changes([(day, [5] * 4)]), {"opted_out": [day, 0, True]}),
        "reissued": in_format_2(used, owners),
    }.items():
        deployment.on_profile("set", name, value)


def assert_migrated(deployment):
    ids = ["007", "contacted", "refuser", "reissued"]
    assert deployment.stored_ids() == ids
    profiles = deployment.profiles(ids)
    totals = daily_totals(profiles, deployment.calendar())[CALLS][:, :, 0]
    assert np.nansum(totals, axis=1).tolist() == [7, 2, 2, 2]
    assert profiles.details[3].attributes.keys() == {"left", "joined"}
    for name in ids:
        deployment.on_profile("delete", name)
    kept = deployment.profiles(ids).details
    assert [one.opted_out("opted_out") for one in kept] == [True, None, True, None]
    assert kept[1].alerts["all"].fired_on == YESTERDAY - 9


def test_a_store_of_the_first_release_is_migrated_by_the_first_worker(deployment):
    deployment.configure(**ALERT_EVERYONE)
    write_first_release(deployment)
    assert deployment.shown("refuser")["opted_out"]  # also before that
    deployment.produce("subscribers", [{"subscriber_id": "refuser", "opted_out": False}])
    deployment.produce("calls", [call_event("reissued")])
    deployment.start_worker()
    deployment.run("close-day")
    deployment.produce("data", [call_event("reissued", sessions=1)])
    deployment.drain(closed_through=YESTERDAY)
    assert deployment.alerted() == ["reissued"]
    assert {"007", "refuser"} <= {one["subscriber_id"] for one in deployment.messages("opt-outs")}
    assert_migrated(deployment)


def test_a_migration_may_be_killed_at_any_write(deployment, monkeypatch):
    write, prefix = commit.run_fenced, deployment.settings.redis.key_prefix

    for fatal in itertools.count():
        deployment.configure(redis={"key_prefix": f"{prefix}-{fatal}"})
        write_first_release(deployment)
        writes = itertools.count()

        async def dying(*arguments, writes=writes, fatal=fatal):
            answer = await write(*arguments)
            if next(writes) == fatal:
                raise InterruptedError
            return answer

        monkeypatch.setattr(commit, "run_fenced", dying)
        try:
            deployment.with_redis(lambda redis: migration.migrate(redis, deployment.settings))
            break
        except InterruptedError:
            deployment.with_redis(lambda r: migration.ensure_migrated(r, deployment.settings))
            assert_migrated(deployment)
    assert fatal >= 3


@pytest.mark.parametrize("worker_first", [True, False])
def test_erase_takes_a_record_dated_tomorrow_too(deployment, worker_first):
    tomorrow = [call_event("a", YESTERDAY + 2)]
    deployment.produce("calls", tomorrow)
    if worker_first:
        deployment.start_worker(), deployment.drain()
    said = deployment.run("erase", "a", "stranger").stdout
    assert "Nothing was found for stranger. Its erasure is recorded" in said
    deployment.produce("calls", [*tomorrow, call_event("stranger")])
    deployment.start_worker(), deployment.drain()
    assert deployment.profiles(["a", "stranger"]).holds_data().tolist() == [False, False]
    assert deployment.last_scores() == {}
    assert "rounded" in deployment.run("erase", "4.477E+11", status=1).stderr


def test_training_learns_who_was_erased_with_or_without_kafka(deployment):
    store = deployment.folder / "store"
    deployment.configure(country="GB", dashboard={"store": str(store)})
    assert erased_ids(deployment.settings) == set()  # the topic does not exist yet
    deployment.produce("erasures", [{"subscriber_id": BARE, "date": "2026-01-01"}])
    with open_database(store):
        deployment.run("erase", "07700900555")
    assert erased_ids(deployment.settings) == {E164, "+447700900555"}
    stopped = parse_settings({"country": "GB", "dashboard": {"store": str(store)}})
    assert erased_ids(stopped) == {"+447700900555"}

    deployment.configure(kafka={"servers": f"{LOOPBACK}:{free_port()}"})
    assert "--skip-erasures" in deployment.run("train", ".", status=1).stderr


def test_the_nodobo_log_in_three_spellings_with_opt_outs(deployment, real_data, kafka, redis):
    path, chance = real_data / "nodobo" / "calls.csv", random.Random(0)
    rows = list(csv.reader(path.read_text().splitlines()))
    people = sorted({row[0] for row in rows})
    refusers = chance.sample(people, 9)

    def spelt(name):
        return chance.choice([name, f"44{name[1:]}", f"+44{name[1:]}"])

    def subscribers(name, date, chosen, flag):
        lines = (f"{spelt(one)},{date},{flag}" for one in chosen)
        return deployment.write(f"subscribers_{name}.csv", "subscriber_id,date,opted_out", *lines)

    files = [
        deployment.write("calls.csv", *(",".join([spelt(row[0]), *row[1:]]) for row in rows)),
        subscribers("before", "2010-09-01", people, "false"),
        subscribers("out", "2010-10-01", refusers, "true"),
        subscribers("after", "2010-11-01", people, "false"),
    ]
    servers = (kafka.address, redis.url, deployment.settings.serving.address)
    with Deployment(deployment.folder / "plain", *servers) as plain:
        for one, country in ((plain, {}), (deployment, {"country": "GB"})):
            one.configure(**tomllib.loads(NODOBO.read_text()) | country)
            one.start_worker()
        plain.run("send", path)
        for _ in range(2):
            for file in chance.sample(files, len(files)):
                deployment.run("send", file)
        last_day = to_day(plain.drain().feeds["calls"].newest_day)
        plain.drain(closed_through=last_day), deployment.drain(closed_through=last_day)

        ids = [f"+44{name[1:]}" for name in people]
        assert deployment.stored_ids() == ids
        assert len(ids) == 27
        np.testing.assert_array_equal(
            deployment.windows(ids),
            plain.windows(people),
        )
        found, expected = (
            [[scores[name][model]["probability"] for model in MODELS] for name in names]
            for scores, names in ((deployment.last_scores(), ids), (plain.last_scores(), people))
        )
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)
    opted_out = {name for name, row in deployment.exported().items() if row["opted_out"]}
    assert opted_out == {f"+44{name[1:]}" for name in refusers}
