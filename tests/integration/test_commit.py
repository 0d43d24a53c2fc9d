"""Patches, and fetches that overlap, against a real Redis."""

import asyncio
import random
from types import SimpleNamespace

import pytest

from retainer.features.usage import daily_totals
from retainer.kafka.decoder import Decoder
from retainer.profiles.calendar import EMPTY_CALENDAR
from retainer.profiles.merge import merge
from retainer.schemas.days import clock_ms
from retainer.schemas.feeds import CALLS
from retainer.scoring.scorer import Scorer
from retainer.store.commit import Update, commit, merge_quietly
from retainer.store.migration import migrate
from retainer.store.profiles import read_profiles
from retainer.store.state import BehindError, mark, mark_recovered, read_state, start_offsets
from retainer.stream.batch import PART_SUBSCRIBERS, BatchRunner, Underway, Work
from retainer.stream.metrics import Metrics
from tests.builders import NOW_MS, TODAY, changes, record
from tests.deployment import YESTERDAY, call_event

IDS = [str(number) for number in range(PART_SUBSCRIBERS + 1)]


def test_redis_ends_up_with_exactly_the_bytes_that_were_meant(deployment):
    chance, day = random.Random(0), TODAY

    async def run(redis):
        nonlocal day
        for _ in range(300):
            day += chance.choice([0, 0, 1, 1, 2, 90, 200])
            calls, data = (
                [(day - chance.randrange(200), [chance.randrange(99)] * 4) for _ in range(count)]
                for count in chance.choices([0, 1, 2, 12, 150], k=2)
            )
            attributes = {"plan": "x" * chance.randrange(90)} if chance.random() < 0.1 else None
            profiles = await read_profiles(redis, ["a"])
            update = Update.of(profiles, merge(profiles, changes(calls, data, attributes)))
            update.write[:] = True
            await commit(redis, update)
            assert await redis.call("mget", redis.profile_keys(0, ["a"])) == profiles.to_bytes()

    deployment.with_redis(run)


def test_a_new_day_writes_a_small_part_of_a_full_window(deployment):
    async def run(redis):
        full = [(TODAY - back, [back] * 4) for back in range(180)]
        await merge_quietly(redis, changes(full, full), EMPTY_CALENDAR)
        profiles = await read_profiles(redis, ["a"])
        merge(profiles, changes([(TODAY + 1, [7] * 4)]))
        return len(profiles.to_edits()[0]) / len(profiles.to_bytes()[0])

    assert deployment.with_redis(run) < 0.05  # the header, with its checksum, and one block of days


class TwoFetches:
    """The first is held back, as if by a slow server, while the second is let run."""

    def __init__(self, deployment, first, second):
        self.partition, settings = (deployment.topic("calls"), 0), deployment.settings
        self.works = []
        for number, fields in enumerate((first, second)):
            events = [call_event(name) | fields for name in IDS]
            records = [
                record(self.partition[0], event, timestamp=NOW_MS + number) for event in events
            ]
            decoded = Decoder(settings).decode([records], clock_ms())
            span = (number * len(IDS), (number + 1) * len(IDS))
            self.works.append(Work(decoded.changes, [], {self.partition: span}))
        self.settings = settings

    async def start(self, redis, first_fails=False):
        await migrate(redis, self.settings)
        await mark(redis, YESTERDAY), await start_offsets(redis, {self.partition: 0})
        await mark_recovered(redis, await read_state(redis))
        self.redis, self.release = redis, asyncio.Event()
        publisher = SimpleNamespace(drain=lambda *_: asyncio.sleep(0))
        scorer = Scorer(None, self.settings)
        runner = BatchRunner(redis, scorer, None, publisher, self.settings, Metrics())

        async def first():
            await self.release.wait()
            return not first_fails and await runner.run(self.works[0])

        earlier = Underway(self.works[0], asyncio.create_task(first()))
        return asyncio.create_task(runner.run(self.works[1], earlier))

    async def progress(self):
        """The offset, and everyone's stored numbers of outgoing calls."""
        totals = daily_totals(await read_profiles(self.redis, IDS), EMPTY_CALENDAR)[CALLS][:, -1, 0]
        return (await read_state(self.redis)).offset(self.partition), set(map(str, totals))


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_later_fetch_starts_early_and_moves_no_offset_out_of_turn(deployment, first_fails):
    fetches = TwoFetches(deployment, {"out_calls": 5}, {"out_calls": 8})

    async def run(redis):
        second = await fetches.start(redis, first_fails)
        async with asyncio.timeout(30):
            while await fetches.progress() != (0, {"8.0"}):
                await asyncio.sleep(0.01)
        fetches.release.set()
        (outcome,) = await asyncio.gather(second, return_exceptions=True)
        assert isinstance(outcome, BehindError) == first_fails
        assert await fetches.progress() == (0 if first_fails else 2 * len(IDS), {"8.0"})

    deployment.with_redis(run)


def test_a_total_does_not_overtake_the_correction_before_it(deployment):
    fetches = TwoFetches(deployment, {"out_calls": 5, "correction": True}, {"out_calls": 8})

    async def run(redis):
        second = await fetches.start(redis)
        await asyncio.sleep(0.5)
        fetches.release.set()
        await second
        assert await fetches.progress() == (2 * len(IDS), {"8.0"})

    deployment.with_redis(run)
