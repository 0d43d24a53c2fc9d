"""Restarts, replays, erasure, servers that are away, and `retainer outcomes`."""

import json
import shutil
import socket

import pytest

from retainer.local.processes import LOOPBACK, free_port
from retainer.local.redis import LocalRedis
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.schemas.days import to_date
from retainer.store.commit import merge_quietly
from retainer.store.state import mark
from tests.builders import changes
from tests.dashboard.site import Site, publish
from tests.deployment import YESTERDAY
from tests.insights.messages import alert, score
from tests.topics import delete_records


def store_profiles(deployment, attributes_by_id):
    async def write(redis):
        for name, attributes in attributes_by_id.items():
            batch = changes(attributes=attributes, subscriber=name)
            await merge_quietly(redis, batch, EMPTY_CALENDAR)
        await mark(redis, YESTERDAY - 200)

    deployment.with_redis(write)


def test_numbers_outlive_a_stop_a_crash_and_the_topics(deployment):
    junk = [(b"a", b"{"), (b"\xff", None), (b"a", b"[" * 9999), (b"a", b"{}")]
    publish(deployment, "scores", [score("a", 99.0, 2), score("a", 1.0, 1), *junk, score("b")])
    publish(deployment, "alerts", [alert("a", YESTERDAY), *junk, alert("a", YESTERDAY)])
    site = Site(deployment).start().caught_up()
    site.wait_until(lambda: len(site.api("overview")["bands"]["churn"]) > 1)
    assert "Another dashboard" in deployment.run("dashboard", status=1).stderr
    before = site.api("overview")
    site.child.stop()
    assert site.child.process.returncode == 0

    publish(deployment, "alerts", [alert("never read")])
    delete_records(deployment, "alerts")
    after = site.start().caught_up().api("overview")
    assert after["bands"]["churn"][0]["counts"] == before["bands"]["churn"][0]["counts"]
    assert after["bands"]["churn"][0]["at_s"] < before["bands"]["churn"][-1]["at_s"]
    assert (after["subscribers"], after["rules"]) == (2, before["rules"])
    assert after["rules"][0]["counts"] == {"sent": 1}

    publish(deployment, "scores", [(b"b", None), score("c")])
    site.wait_until(lambda: site.riskiest_ids() == ["a", "c"])
    site.child.kill()
    assert site.start().caught_up().riskiest_ids() == ["a", "c"]
    assert site.alerted_ids() == ["a"]
    site.wait_until(lambda: "up to 1 alerts" in site.request("/api/outcomes").text)


def test_the_erased_go_and_stay_gone_when_the_topics_are_replayed(deployment):
    def publish_all():
        publish(deployment, "scores", [score("gone"), score("kept")])
        publish(deployment, "alerts", [alert("gone", reasons=["a private matter"]), alert("kept")])
        publish(deployment, "withheld", [alert("gone", rule="other", withheld="holdout")])

    def assert_gone():
        assert site.riskiest_ids() == site.alerted_ids() == ["kept"]
        assert site.request("/api/subscriber", id="gone").status == 404
        assert "gone" not in site.request("/api/alerts.csv", status="any").text

    publish_all()
    store_profiles(deployment, {"gone": {"age": 30.0}})
    site = Site(deployment).start().caught_up()
    assert len(site.api("subscriber", id="gone")["alerts"]) == 2

    # With no worker, no tombstone comes, and Redis keeps the profile as a restored one would.
    erasures = [("gone", str(to_date(YESTERDAY))), ("kept", "2999-01-01")]
    deployment.produce("erasures", [{"subscriber_id": i, "date": day} for i, day in erasures])
    site.wait_until(lambda: "gone" not in site.riskiest_ids())
    assert_gone()
    site.child.stop()
    assert not any(b"a private matter" in file.read_bytes() for file in site.store.iterdir())
    assert b"gone" not in (site.store / "scores.msgpack").read_bytes()

    publish_all()
    shutil.rmtree(site.store)
    site.start().caught_up()
    assert_gone()


def test_it_says_which_servers_are_away_and_carries_on_when_one_is_back(deployment, tmp_path):
    with socket.socket() as silent:  # ours, and not listening
        silent.bind((LOOPBACK, 0))
        nowhere, port = f"{LOOPBACK}:{silent.getsockname()[1]}", free_port()
        deployment.configure(
            kafka={"servers": nowhere},
            serving={"address": nowhere},
            redis={"url": f"redis://{LOOPBACK}:{port}"},
        )
        site = Site(deployment).start()
        said = ("Waiting for a server", "Kafka at", "Redis at", "model server at")
        site.wait_until(lambda: all(words in site.request("/").text for words in said))
        assert site.request("/models").status == 200
        for path in ("/subscriber", "/api/subscriber"):
            assert site.request(path, id="a").status == 503

        deployment.children.append(redis := LocalRedis(tmp_path / "redis", port))
        redis.wait()
        store_profiles(deployment, {"a": {"age": 30.0}})
        found = site.api("subscriber", id="a")
        assert found["attributes"] == {"age": 30}
        assert "model server" in found["problem"]
        assert "No reasons for now" in site.request("/subscriber", id="a").text
        site.wait_until(lambda: "Redis at" not in site.request("/").text)


@pytest.mark.slow
def test_outcomes_with_and_without_a_dashboard(deployment):
    raised = YESTERDAY - 70
    lost = {f"sent {n}": n < 4 for n in range(40)} | {f"held {n}": n < 10 for n in range(20)}
    fates = {name: {"left": raised + 9 if gone else None} for name, gone in lost.items()}
    store_profiles(deployment, fates)
    sent, held = list(lost)[:40], list(lost)[40:]
    publish(deployment, "alerts", [*(alert(name, raised) for name in sent), alert("a", YESTERDAY)])
    publish(deployment, "withheld", [alert(name, raised, withheld="holdout") for name in held])
    site = Site(deployment)

    text = deployment.run("outcomes").stdout
    assert "4 of 40 were lost: 10.0% (4.0% to 23.1%); 1 too young to judge" in text
    assert "+40.0 points (+16.1 to +61.0): it helps" in text

    delete_records(deployment, "alerts")
    site.start().wait_until(lambda: site.request("/api/outcomes").status == 200)
    assert json.loads(deployment.run("outcomes", "--json").stdout) == site.api("outcomes")
    assert "+40.0 points" in site.request("/models").text

    # The dashboard judges by itself, so that no alert waits until its days are forgotten.
    site.child.stop()
    publish(deployment, "alerts", [alert("sent 0", raised, "other")])
    site.start().wait_until(lambda: '"judged":1,' in site.request("/api/outcomes").text)
