"""Simulated populations, turned into examples by the code of `retainer train` and kept on disk."""

import pickle
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from filelock import FileLock

from retainer.files.history import open_history
from retainer.history.simulator import simulate, true_risk
from retainer.schemas.contract import MODELS, ModelName
from retainer.schemas.days import to_day
from retainer.schemas.feeds import SEQUENCES
from retainer.settings.root import Settings
from retainer.training.examples import Examples, fill_samples, joined
from retainer.training.splits import Split, plan_samples, split_examples, usage_span

BUILD = Path("build/subscribers")
LAST_DAY = to_day(date(2026, 6, 30))  # fixed, as weekdays are part of what a seed draws


@dataclass
class Task:
    split: Split
    true_risk: np.ndarray  # of each subscriber on the later day


def cached(path: Path, make: Callable[[], object]):
    """Of several processes, one makes it and the others wait."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            partial = path.with_suffix(".partial")
            partial.write_bytes(pickle.dumps(make(), protocol=5))
            partial.rename(path)
    return pickle.loads(path.read_bytes())


def population(subscribers: int, seed: int) -> dict[ModelName, Task]:
    path = BUILD / str(subscribers) / f"population-{seed}.pickle"
    return cached(path, lambda: _simulate(subscribers, seed))


def paper_sample(subscribers: int) -> Examples:
    """The paper's selection on one day: over a year's tenure, and active on over 40% of days."""

    def select() -> Examples:
        parts = []
        while sum(map(len, parts)) < subscribers:
            day = population(subscribers, len(parts) + 1)["upgrade"].split.validation
            columns = day.columns
            active = (5 * columns["any.active_before"] + columns["any.active_30d"]) / 6
            parts.append(day.where((columns["joined"] < -365) & (active > 0.4)))
        return joined(parts).where(np.arange(subscribers))

    return cached(BUILD / str(subscribers) / "paper.pickle", select)


def _simulate(subscribers: int, seed: int) -> dict[ModelName, Task]:
    # The paper's inputs include it.
    gender = {"type": "category", "unchanging": True, "model_input": True}
    settings = Settings(attributes={"gender": gender})
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(folder, subscribers, seed, last_day=LAST_DAY, feeds=SEQUENCES)
        with open_history([folder], settings) as history:
            first_day, last_day = usage_span(history.filled)
            pairs = {
                model: plan_samples(model, first_day, last_day, settings, history.feeds)
                for model in MODELS
            }
            for _, later in pairs.values():
                later.limit = subscribers  # test on everyone
            samples = [sample for pair in pairs.values() for sample in pair]
            chunks = history.chunks(10_000, unchanging_from=first_day)
            fill_samples(samples, chunks, history.counts, settings, seed)
        tasks = {}
        for model, (earlier, later) in pairs.items():
            split = split_examples(earlier.take(), later.take(), seed)
            risks = dict(true_risk(folder, later.days[0]).select("subscriber_id", model).rows())
            tasks[model] = Task(split, np.array([risks[key] for key in split.validation.ids]))
    return tasks
