"""A dashboard process beside a deployment, and plain requests to it."""

import http.client
import json
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from retainer.kafka.producer import Producer
from retainer.local.processes import LOOPBACK, free_port
from tests.deployment import call_event, wait_until

# Each is markup, a formula, or something that an address could make more of than text.
ODD_IDS = [
    "<img src=x onerror=\"document.title='ran'\">",
    "=HYPERLINK(\"a\",'b')",
    "../a/b?c=1&d#e %2F+",
    "007",
]
ODD_PLAN = "=1+1</bdi><script>document.title='ran'</script>'\""


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Site:
    def __init__(self, deployment, **settings):
        self.deployment, self.port = deployment, free_port()
        self.store = deployment.folder / "store"
        deployment.configure(dashboard={"port": self.port, "store": str(self.store)} | settings)
        self.url = f"http://{LOOPBACK}:{self.port}"

    def start(self):
        self.child = self.deployment.start("dashboard")
        self.child.wait_for_line('"event": "listening"')
        return self

    def request(self, path, headers=None, body=None, **query):
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=60)) as connection:
            target = f"{path}?{urlencode(query)}" if query else path
            connection.request("POST" if body else "GET", target, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())

    def api(self, name, **query):
        reply = self.request(f"/api/{name}", **query)
        assert reply.status == 200, reply.text
        return json.loads(reply.text)

    def wait_until(self, condition):
        return wait_until(condition, explain=self.child.output)

    def caught_up(self):
        self.wait_until(lambda: self.api("riskiest")["records_behind"] == 0)
        return self

    def riskiest_ids(self):
        return [one["subscriber_id"] for one in self.api("riskiest", limit=10_000)["subscribers"]]

    def alerted_ids(self, **query):
        alerts = self.api("alerts", **{"status": "any", "limit": 1000} | query)["alerts"]
        return [one["subscriber_id"] for one in alerts]


def publish(deployment, name, messages):
    """Puts messages on an output topic as a worker would. A pair of bytes goes as it is."""
    pairs = [
        m if isinstance(m, tuple) else (m.subscriber_id.encode(), msgspec.json.encode(m))
        for m in messages
    ]

    async def send(cluster):
        await cluster.ensure_topics()
        async with Producer(deployment.settings.kafka) as producer:
            await producer.deliver(deployment.topic(name), pairs)

    deployment.with_kafka(send)


def add_watched(deployment, ids):
    """New subscribers for whom the rule `watch` fires."""
    handset = {"date": "2020-01-01", "brand": ODD_PLAN, "model": "<b>"}
    deployment.produce("handsets", [{"subscriber_id": name} | handset for name in ids])
    deployment.produce("subscribers", [{"subscriber_id": name, "plan": ODD_PLAN} for name in ids])
    deployment.produce("calls", [call_event(name, out_calls=7) for name in ids])
