"""What each running worker says of itself, for `retainer status` and the dashboard."""

import time

import msgspec

from retainer.store.connection import Connection

_GONE_AFTER_S = 30


class WorkerReport(msgspec.Struct):
    name: str
    http: str  # where its metrics and probes are
    reported_at_s: float
    partitions: int
    events_per_s: float
    latency_ms: float | None  # from the oldest event of its last batch to delivery
    waiting_for: str | None
    # Of the whole deployment, as this worker has seen it.
    unapplied_since_s: float | None = None  # events have been in Kafka, and not in Redis
    unclosed_since_s: dict[str, float] = {}  # a day has been due to close


async def publish_report(redis: Connection, report: WorkerReport) -> None:
    await redis.call("hset", redis.key(0, "workers"), report.name, msgspec.json.encode(report))


async def withdraw_report(redis: Connection, name: str) -> None:
    await redis.call("hdel", redis.key(0, "workers"), name)


async def read_reports(redis: Connection) -> list[WorkerReport]:
    current = []
    for stored in await redis.call("hvals", redis.key(0, "workers")):
        report = msgspec.json.decode(stored, type=WorkerReport)
        if time.time() - report.reported_at_s < _GONE_AFTER_S:
            current.append(report)
        else:
            await withdraw_report(redis, report.name)
    return sorted(current, key=lambda report: report.name)
