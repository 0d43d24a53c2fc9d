"""The API of the running system."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

from tests.dashboard.site import ODD_IDS, ODD_PLAN


def test_the_riskiest_are_those_of_the_scores_topic(running):
    newest = running.deployment.last_scores()
    assert running.opted_out & newest.keys()
    scores = [s for name, s in newest.items() if s["active"] and name not in running.opted_out]
    for model in ("churn", "upgrade"):
        expected = sorted((score[model]["probability"] for score in scores), reverse=True)[:5]
        found = running.api("riskiest", model=model, limit=5)["subscribers"]
        assert [one["probability"] for one in found] == pytest.approx(expected, abs=1e-6)


def test_a_subscriber_comes_with_scores_reasons_and_alerts(running):
    name = running.alerted_ids(rule="retention", status="sent")[0]
    found = running.api("subscriber", id=name)
    assert found["score"] == running.deployment.last_scores()[name]
    assert found["explanations"].keys() == {"churn", "upgrade"}
    assert found["explanations"]["churn"]["reasons"]
    assert found["alerts"][0] in running.deployment.messages("alerts")
    assert len(found["usage"]["calls"]["totals"]["out_calls"]) == 180


def test_the_overview_counts_what_the_topics_hold(running):
    found = running.api("overview")
    [counts] = [rule["counts"] for rule in found["rules"] if rule["rule"] == "retention"]
    withheld = [m for m in running.deployment.messages("withheld") if m["rule"] == "retention"]
    assert counts["sent"] == len(running.deployment.messages("alerts"))
    assert counts["holdout"] == sum(one["withheld"] == "holdout" for one in withheld)
    assert sum(found["bands"]["churn"][-1]["counts"].values()) == found["active"] > 1000


def test_pages_of_alerts_follow_on(running):
    ids, before = [], ""
    while before is not None:
        page = running.api("alerts", status="any", limit=30, before=before)
        ids, before = ids + [one["subscriber_id"] for one in page["alerts"]], page["before"]
    assert ids == running.alerted_ids()
    assert len(ids) > 30


def test_the_export_holds_no_formula_and_by_default_nobody_withheld(running):
    def export(**query):
        text = running.request("/api/alerts.csv", **query).text.removeprefix("\ufeff")
        return list(csv.DictReader(io.StringIO(text)))

    watched = export(rule="watch", status="any")
    assert {row["subscriber_id"] for row in watched} == {
        f"'{name}" if name.startswith("=") else name for name in ODD_IDS
    }
    assert {row["attributes.plan"] for row in watched} == {f"'{ODD_PLAN}"}
    assert {row["withheld"] for row in export()} == {""}
    assert export(rule="none such") == []


def test_the_population_that_was_trained_on_has_not_drifted(running):
    def measured():
        reply = running.request("/api/models")
        found = json.loads(reply.text)
        return reply.status == 200 and found["sampled"] > 1000 and found

    for model in running.wait_until(measured)["models"]:
        [version] = model["versions"]
        assert (version["labels"], version["simulated"]) == (["live"], True)
        assert model["drift"][0]["name"] == "probability"
        assert {one["name"]: one["level"] for one in model["drift"]}["age"] == "stable"


@pytest.mark.parametrize(
    ("path", "query", "status", "words"),
    [
        ("subscriber", {"id": "nobody\0'\""}, 404, "No subscriber"),
        ("subscriber", {"id": "x" * 129}, 422, "id: "),
        ("subscriber", {}, 422, "id: "),
        ("riskiest", {"limit": 10_001}, 422, "limit: "),
        ("riskiest", {"model": "fraud"}, 422, "model: "),
        ("alerts", {"before": "9" * 30 + "_1_1"}, 422, "before: "),
        ("alerts", {"since": "yesterday"}, 422, "since: "),
        ("alerts.csv", {"rules": "watch"}, 422, "rules: "),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(running, path, query, status, words):
    reply = running.request(f"/api/{path}", **query)
    assert reply.status == status
    assert words in json.loads(reply.text)["detail"]


def test_openapi_describes_each_reply_as_it_is(running):
    text = running.request("/openapi.json").text
    document = json.loads(text)
    schemas = document["components"]["schemas"]
    assert set(re.findall(r"#/components/schemas/(\w+)", text)) <= schemas.keys()
    for name in ("subscriber", "riskiest", "alerts", "overview", "outcomes"):
        content = document["paths"][f"/api/{name}"]["get"]["responses"]["200"]["content"]
        schema = schemas[content["application/json"]["schema"]["$ref"].rpartition("/")[2]]
        assert running.api(name, id="007").keys() == schema["properties"].keys()


def test_it_never_loads_tensorflow(running):
    running.api("subscriber", id="007")
    maps = Path(f"/proc/{running.child.process.pid}/maps")
    if not maps.exists():
        pytest.skip("Only Linux lists what a process has loaded")
    assert "numpy" in maps.read_text()
    assert "tensorflow" not in maps.read_text()
