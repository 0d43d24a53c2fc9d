"""The sweep's progress in each bucket, which outlives any worker."""

from dataclasses import dataclass

from retainer.store.connection import Connection
from retainer.store.scan import scan_ids
from retainer.store.state import BucketState, State, read_bucket, replace_field

_DONE = "done"
_LEASE_MS = 5000  # how long a dead worker holds the sweep up


@dataclass
class Page:
    bucket: int
    ids: list[str]
    progress_before: str
    progress_after: str


def unswept_buckets(state: State, score_fingerprint: int) -> list[int]:
    return [
        n for n, bucket in enumerate(state.buckets) if _cursor(bucket, score_fingerprint) != _DONE
    ]


async def take_page(
    redis: Connection, bucket: int, score_fingerprint: int, worker: str
) -> Page | None:
    """The next subscribers to look at, unless another worker is sweeping this bucket."""
    if not await redis.run("lease", [redis.key(bucket, "sweeper")], [worker, _LEASE_MS]):
        return None
    state = await read_bucket(redis, bucket)
    if (cursor := _cursor(state, score_fingerprint)) == _DONE:
        return None
    following, ids = await scan_ids(redis, bucket, cursor)
    after = f"{_goal(state, score_fingerprint)}|{_DONE if following == '0' else following}"
    return Page(bucket, ids, state.fields.get("sweep", ""), after)


async def finish_page(redis: Connection, page: Page) -> None:
    await replace_field(redis, page.bucket, "sweep", page.progress_before, page.progress_after)


def _goal(bucket: BucketState, score_fingerprint: int) -> str:
    # Another server may have lost scores, and a backfill adds profiles behind the cursor.
    return f"{score_fingerprint}:{bucket.server}:{bucket.fields.get('backfills', 0)}"


def _cursor(bucket: BucketState, score_fingerprint: int) -> str:
    goal, _, cursor = bucket.fields.get("sweep", "").partition("|")
    return cursor if goal == _goal(bucket, score_fingerprint) else "0"
