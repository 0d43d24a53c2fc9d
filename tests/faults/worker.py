"""A real worker that kills itself at a chosen step, or runs with a safeguard taken out.

Usage: python -m tests.faults.worker FOLDER [SABOTAGE]. While FOLDER/kill-at.STEP exists, the first
worker to finish that step takes the file, and dies by SIGKILL.
"""

import os
import signal
import sys
from pathlib import Path

from retainer.alerts.alerter import Alerter
from retainer.cli import main
from retainer.kafka.producer import Producer
from retainer.profiles import count_records
from retainer.profiles.batch import Profiles
from retainer.store import connection
from retainer.stream import batch, fetch_allocation, publisher, reader

# Each step of a batch: what is wrapped, and whether a call of it has events in hand.
STEPS = {
    "read": (batch, "read_profiles", lambda redis, ids: ids),
    "score": (Alerter, "raise_alerts", lambda *_: True),
    "commit": (batch, "commit", lambda redis, update: update.alerts or update.dead_letters),
    "deliver": (Producer, "deliver", lambda _, topic, messages: messages),
    "clear": (publisher, "acknowledge", lambda *_: True),
}
SAFEGUARDS = {
    "outbox": "if entry ~= '' then redis.call('HSET', outbox, plan.entry_name, entry) end",
    "compare-and-set": "if #lost > 0 then return {'raced', lost} end",
}


def die_after(step, trigger):
    owner, name, is_busy = STEPS[step]
    original = getattr(owner, name)

    async def wrapped(*args, **options):
        busy = is_busy(*args, **options)
        result = await original(*args, **options)
        if busy and trigger.with_suffix(f".{step}").exists():
            try:
                trigger.with_suffix(f".{step}").unlink()
            except FileNotFoundError:
                return result  # another worker took it
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, wrapped)


def take_out(safeguard):
    """By striking its line from the commit script."""
    original, line = connection.script_source, SAFEGUARDS[safeguard]
    assert line in original("commit")
    connection.script_source = lambda name: original(name).replace(line, "")
    # Or a patch would land on another writer's bytes, and stop the worker before any comparison.
    Profiles.to_edits = Profiles.to_bytes


def forget_counted_records():
    add_records = count_records._Counter.add_records

    def forgetful(counter, row, day, records):
        counter._open(row, day).keys = b""
        return add_records(counter, row, day, records)

    count_records._Counter.add_records = forgetful


def shrink_batches():
    """So that small backlogs go in parts and overlapping fetches, as large ones do."""
    batch.PART_SUBSCRIBERS, fetch_allocation.LEAST_SHARE = 24, 4
    reader._MAX_RECORDS, reader._OPENING_RECORDS = 128, 96
    reader._BACKLOG_RECORDS, reader._FIRST_RECORDS = 32, 16


if __name__ == "__main__":
    folder, *sabotage = sys.argv[1:]
    for step in STEPS:
        die_after(step, Path(folder) / "kill-at")
    for safeguard in sabotage:
        take_out(safeguard) if safeguard in SAFEGUARDS else forget_counted_records()
    shrink_batches()
    sys.argv[1:] = ["worker"]
    main()
