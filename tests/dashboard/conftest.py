import asyncio

import pytest

from retainer.files.history import open_history
from retainer.jobs import send
from retainer.jobs.backfill import backfill
from tests.dashboard.site import ODD_IDS, ODD_PLAN, Site, add_watched, publish
from tests.deployment import YESTERDAY, Deployment

RULES = {
    "retention": {"model": "churn", "top_percent": 6},
    "watch": {
        "model": "churn",
        "top_percent": 100,
        "where": {"plan": ODD_PLAN},
        "copy_attributes": ["plan"],
        "priority": 5,
    },
}


@pytest.fixture(scope="package")
def running(tmp_path_factory, kafka, redis, model_server, history, models):
    """The whole system after a day of events, with a dashboard that has read all of it."""
    with Deployment(tmp_path_factory.mktemp("site"), kafka.address, redis.url, model_server) as it:
        own_topic = {"topic": it.topic("alerts") + ".watch"}
        it.configure(
            rules=RULES | {"watch": RULES["watch"] | own_topic},
            alerts={"min_history_days": 0, "holdout_percent": 10},
            serving={"models": str(models)},
        )
        site = Site(it).start()
        with open_history([history], it.settings) as files:
            asyncio.run(backfill(files, it.settings, {}, last_day=YESTERDAY - 1))
            for source, frame in send.in_order(files, YESTERDAY, YESTERDAY):
                publish(it, source, send.to_messages(frame, source, it.settings))
        add_watched(it, ODD_IDS)
        it.start_worker()
        it.drain(closed_through=YESTERDAY)
        ids = it.stored_ids()
        site.opted_out = {
            name
            for name, details in zip(ids, it.profiles(ids).details, strict=True)
            if details.opted_out("opted_out")
        }
        newest = {
            name: score["churn"]["percentile"]
            for name, score in it.last_scores().items()
            if score["active"] and name not in site.opted_out
        }

        def has_read_all():
            listed = site.api("riskiest", limit=10_000)["subscribers"]
            shown = {one["subscriber_id"]: one["percentile"] for one in listed}
            return shown == pytest.approx(newest, abs=1e-3)

        site.wait_until(has_read_all)
        yield site
